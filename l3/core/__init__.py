"""The basics that every layer uses: settings, files, caches and the checkpoint manifest."""
