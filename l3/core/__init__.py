"""These are the basics that every layer uses: settings, files, caches and the manifest."""
