//! The commands that run tests and proposers: under bubblewrap on Linux, and elsewhere only if the
//! user does without a sandbox.

#[cfg(target_os = "linux")]
mod bubblewrap;

use std::env;
use std::path::Path;
use std::process::Command;

use super::RepairOptions;
use super::workspace::Workspace;
use crate::error::{Result, refuse};

/// Variables that say where tools are, and hold no secrets.
const PASSED_ON: [&str; 14] = [
    "PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "PYTHONPATH",
    "RUSTUP_TOOLCHAIN",
    "JAVA_HOME",
    "GOROOT",
    "NODE_PATH",
    "LD_LIBRARY_PATH",
];
pub(super) struct Sandbox {
    /// None if the user has done without.
    #[cfg(target_os = "linux")]
    isolation: Option<bubblewrap::Bubblewrap>,
    variables: Vec<(String, std::ffi::OsString)>,
    memory_bytes: u64,
}

impl Sandbox {
    pub(super) fn new(
        options: &RepairOptions,
        checkout: &Path,
        data_dir: &Path,
        workspace: &Workspace,
    ) -> Result<Self> {
        let home = env::home_dir()
            .filter(|home| home.parent().is_some())
            .unwrap_or_else(|| "/root".into());
        let mut variables: Vec<_> = PASSED_ON
            .iter()
            .copied()
            .chain(options.env.iter().map(String::as_str))
            .filter_map(|name| Some((name.to_owned(), env::var_os(name)?)))
            .collect();
        let own_home = if options.no_sandbox { workspace.home() } else { home.clone() };
        let tools = [
            ("RUSTUP_HOME", ".rustup"),
            ("CARGO_HOME", ".cargo"),
            ("PYENV_ROOT", ".pyenv"),
            ("PYTHONUSERBASE", ".local"),
        ];
        variables.extend(tools.map(|(name, usual)| {
            (name.to_owned(), env::var_os(name).unwrap_or_else(|| home.join(usual).into()))
        }));
        // Python would take a file that is patched within the second for the one that it has compiled.
        let fixed = [
            ("HOME", own_home.clone()),
            ("CARGO_TARGET_DIR", own_home.join("target")),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            ("CARGO_NET_OFFLINE", "true".into()),
        ];
        variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.into())));
        let sandbox = Self {
            #[cfg(target_os = "linux")]
            isolation: None,
            variables,
            memory_bytes: options.memory.0,
        };
        if !options.no_sandbox {
            return sandbox.isolated(options, &home, checkout, data_dir, workspace);
        }
        for borrowed in &workspace.borrowed {
            tracing::warn!("without the sandbox, {borrowed} is empty in the copy that is tested");
        }
        Ok(sandbox)
    }

    #[cfg(target_os = "linux")]
    fn isolated(
        mut self,
        options: &RepairOptions,
        home: &Path,
        checkout: &Path,
        data_dir: &Path,
        workspace: &Workspace,
    ) -> Result<Self> {
        self.isolation =
            Some(bubblewrap::Bubblewrap::new(options, home, checkout, data_dir, workspace));
        let problem = match self.test("true", workspace).output() {
            Ok(trial) if trial.status.success() => return Ok(self),
            Ok(trial) => String::from_utf8_lossy(&trial.stderr).trim().to_owned(),
            Err(error) => format!("cannot run bwrap: {error}"),
        };
        refuse!(
            "tests run only under bubblewrap, and {problem}\nInstall it (apt-get install bubblewrap), or pass --no-sandbox to run them with your own rights and network."
        )
    }

    #[cfg(not(target_os = "linux"))]
    fn isolated(
        self,
        _: &RepairOptions,
        _: &Path,
        _: &Path,
        _: &Path,
        _: &Workspace,
    ) -> Result<Self> {
        refuse!(
            "tests run only under bubblewrap, which needs Linux, and this is {}\nPass --no-sandbox to run them with your own rights and network.",
            env::consts::OS
        )
    }

    /// With no network, and nothing of the user's but tools.
    pub(super) fn test(&self, script: &str, workspace: &Workspace) -> Command {
        let mut command = Command::new("sh");
        #[cfg(target_os = "linux")]
        if let Some(isolation) = &self.isolation {
            command = isolation.shell_for_tests();
        }
        // Runtimes reserve far more address space than they use, so the limit is on data.
        command.arg("-c").arg(format!(
            "ulimit -c 0; ulimit -d {}; exec 2>&1\n{script}",
            self.memory_bytes >> 10
        ));
        command
            .env_clear()
            .envs(self.variables.iter().cloned())
            .env("GIT_CEILING_DIRECTORIES", workspace.folder())
            .current_dir(workspace.tree());
        command
    }

    /// The user's own agent needs its network and its keys. Only the checkout is kept from it.
    pub(super) fn proposer(&self, script: &str, workspace: &Workspace) -> Command {
        let mut command = Command::new("sh");
        #[cfg(target_os = "linux")]
        if let Some(isolation) = &self.isolation {
            command = isolation.shell_for_proposers();
        }
        command
            .args(["-c", script])
            .env("GIT_CEILING_DIRECTORIES", workspace.folder())
            .current_dir(workspace.tree());
        command
    }
}
