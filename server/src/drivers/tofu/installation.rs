//! What the operator of this process has allowed: the modules, the program, and a place to work.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, ensure};
use tokio::sync::Semaphore;

use super::runs::Runs;
use crate::{
    drivers::driver::{Failure, Result},
    support::module_flags::ModuleFlags,
};

/// Of previews, and of drift checks. Each is a process of a hundred MB or more.
const MOST_PLANS_AT_ONCE: usize = 4;

static INSTALLATION: OnceLock<Installation> = OnceLock::new();

pub struct Installation {
    /// With no symbolic link in it.
    pub modules: PathBuf,
    pub program: PathBuf,
    pub workspaces: PathBuf,
    pub provider_cache: PathBuf,
    /// Locked. Each guard shares it, so the next process waits until all of this one's runs are dead.
    pub lock: File,
    pub runs: Runs,
    pub preview_slots: Semaphore,
    pub drift_slots: Semaphore,
}

/// Allows the scheme `tofu` in this process, if the flags do. `scratch` must be its own.
pub fn install(flags: &ModuleFlags, scratch: &Path) -> anyhow::Result<()> {
    let (Some(modules), program) = (&flags.modules_dir, &flags.tofu) else {
        return Ok(());
    };
    let modules = (modules.canonicalize())
        .with_context(|| format!("cannot open --modules-dir {}", modules.display()))?;
    ensure!(
        modules.is_dir(),
        "--modules-dir must be a folder with a folder for each module"
    );
    // A bare name is looked up on the path. Any other must hold in a run's directory too.
    let program = match program.components().count() {
        1 => program.to_owned(),
        _ => std::path::absolute(program)?,
    };
    let scratch = std::path::absolute(scratch)?;
    let (workspaces, provider_cache) = (scratch.join("runs"), scratch.join("providers"));
    let prepare = || {
        let mut private = DirBuilder::new();
        private
            .recursive(true)
            .mode(0o700)
            .create(&provider_cache)?;
        let lock = File::create(scratch.join("lock"))?;
        lock.lock()?;
        // Only a power cut, or the kill of a guard along with its server, leaves anything here.
        if workspaces.exists() {
            fs::remove_dir_all(&workspaces)?;
        }
        private.create(&workspaces).map(|()| lock)
    };
    let lock = prepare().with_context(|| format!("cannot prepare {}", scratch.display()))?;
    INSTALLATION.get_or_init(|| Installation {
        modules,
        program,
        workspaces,
        provider_cache,
        lock,
        runs: Runs::default(),
        preview_slots: Semaphore::new(MOST_PLANS_AT_ONCE),
        drift_slots: Semaphore::new(MOST_PLANS_AT_ONCE),
    });
    Ok(())
}

pub fn installation() -> Result<&'static Installation> {
    INSTALLATION.get().ok_or_else(|| {
        let words = "a module runs code on this machine, so the scheme tofu needs Sutler to be started with --modules-dir";
        Failure::Unreachable(words.to_owned())
    })
}
