//! Sutler's revisioned, watchable store on sled or PostgreSQL.
