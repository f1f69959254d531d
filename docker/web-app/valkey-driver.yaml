# Credentials name this host, so they work from outside Docker.
publicHost: 127.0.0.1:6379
maxInstances: 63
