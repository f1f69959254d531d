//! The flags that allow OpenTofu modules, which a server and `broker check` share.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ModuleFlags {
    /// A folder of OpenTofu modules, which tofu:NAME may then run on this machine [default: none]
    #[arg(
        long,
        env = "SUTLER_MODULES_DIR",
        value_name = "DIR",
        help_heading = "OpenTofu"
    )]
    pub modules_dir: Option<PathBuf>,
    /// The OpenTofu program, version 1.11 or later
    #[arg(
        long,
        env = "SUTLER_TOFU",
        value_name = "PROGRAM",
        default_value = "tofu",
        help_heading = "OpenTofu"
    )]
    pub tofu: PathBuf,
}
