//! The kinds, metadata and conditions of Sutler's API.
