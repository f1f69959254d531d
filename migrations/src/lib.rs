//! Sutler's stored format versions and the steps between them.
