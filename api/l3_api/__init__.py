"""The REST API, made of thin routes over `l3.service`. It never imports torch."""
