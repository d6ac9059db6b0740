"""These modules say what a VAE's latents learn from: pairs of images, or labels."""
