//! The `sutler` binary.

use std::process::ExitCode;

/// A write makes hundreds of small allocations, many of them freed on another thread.
/// glibc's allocator takes a quarter of its time for that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    sutler::main()
}
