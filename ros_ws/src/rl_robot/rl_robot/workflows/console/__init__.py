"""The operator's console: a web page on loopback, its server, and a client for terminals."""
