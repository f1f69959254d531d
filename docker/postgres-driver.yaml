# The plans that compose.postgres.yaml offers. Credentials name this host, so they work from outside Docker.
publicHost: 127.0.0.1:5432
plans:
- name: standard
  description: A database for development
  settings: {connections: 20, extensions: [citext, hstore, pg_trgm, pgcrypto]}
