# Credentials name this host, so they work from outside Docker.
publicHost: 127.0.0.1:3900
s3: {dialect: garage, adminURL: "http://storage:3903"}
plans:
- {name: standard, description: A bucket for development, settings: {size: 1GiB}}
