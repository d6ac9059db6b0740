"""The REST API: thin routes over `l3.service`. Never imports torch."""
