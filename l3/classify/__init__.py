"""The parts of classification: losses, clustering, the verdict and Grad-CAM."""
