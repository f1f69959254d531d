-- Run once by the PostgreSQL image, for compose.postgres.yaml.
\getenv password SUTLER_BROKER_PASSWORD
CREATE ROLE sutler LOGIN CREATEDB CREATEROLE PASSWORD :'password';
GRANT CONNECT ON DATABASE postgres, template1 TO sutler;
REVOKE ALL ON DATABASE postgres, template1 FROM PUBLIC;
