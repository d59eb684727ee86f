//! The commands that run tests and proposers under bubblewrap.
//!
//! The workspace is mounted where the checkout is. So a package that is installed as a link to the
//! checkout loads the patched code, and no absolute path reaches the user's files.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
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
/// Where people's own files and the sockets of services are. The tests see them empty.
const HIDDEN: [&str; 8] = ["/home", "/root", "/run", "/tmp", "/var/tmp", "/mnt", "/media", "/srv"];
/// Toolchains and downloaded packages in the home folder, without the credentials beside them.
const TOOLS: [&str; 12] = [
    ".rustup",
    ".cargo/bin",
    ".cargo/registry",
    ".cargo/git",
    ".cargo/config.toml",
    ".pyenv",
    ".local/lib",
    ".local/share/uv",
    ".nvm",
    ".m2/repository",
    ".sdkman",
    "go/pkg/mod",
];

pub(super) struct Sandbox {
    checkout: PathBuf,
    /// None if the user has done without.
    isolation: Option<Vec<std::ffi::OsString>>,
    variables: Vec<(String, std::ffi::OsString)>,
    memory_bytes: u64,
}

/// What a program needs beside itself: all of `PREFIX`, if it is `PREFIX/bin/NAME`.
fn installation(path: &Path, home: &Path) -> PathBuf {
    let bin = path.ancestors().take(2).find(|folder| folder.ends_with("bin"));
    // `~/.cargo` and `~/.local` hold secrets beside their programs.
    let is_private = |prefix: &&Path| {
        ["", ".cargo", ".local"].iter().any(|own| *prefix == home.join(own))
            || HIDDEN.iter().any(|hidden| Path::new(hidden) == *prefix)
    };
    bin.and_then(Path::parent).filter(|prefix| !is_private(prefix)).unwrap_or(path).to_owned()
}

/// The hidden places that the tests may read after all.
fn shared(options: &RepairOptions, home: &Path, hidden: &[&Path]) -> BTreeSet<PathBuf> {
    let commands = options.commands();
    let named =
        commands.split(|c: char| c.is_whitespace() || "'\";=:".contains(c)).map(PathBuf::from);
    let listed = PASSED_ON
        .iter()
        .filter_map(env::var_os)
        .flat_map(|value| env::split_paths(&value).collect::<Vec<_>>());
    let programs: Vec<PathBuf> = named.chain(listed).filter(|path| path.is_absolute()).collect();
    // A virtual environment's Python is a link to another.
    let linked = programs
        .iter()
        .flat_map(|path| [path.clone(), path.join("python"), path.with_file_name("python")])
        .filter_map(|path| path.canonicalize().ok());
    let needed = programs
        .iter()
        .cloned()
        .chain(linked)
        .map(|path| installation(&path, home))
        .chain(TOOLS.map(|tool| home.join(tool)));
    let needed =
        needed.filter(|path| !hidden.contains(&&**path)).chain(options.share.iter().cloned());
    let all = BTreeSet::from_iter(
        needed.filter(|path| path.exists() && hidden.iter().any(|hidden| path.starts_with(hidden))),
    );
    all.iter()
        .filter(|path| !path.ancestors().skip(1).any(|outer| all.contains(outer)))
        .cloned()
        .collect()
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
        let mut sandbox = Self {
            checkout: checkout.to_owned(),
            isolation: None,
            variables,
            memory_bytes: options.memory.0,
        };
        if !options.no_sandbox {
            sandbox.isolation = Some(isolation(options, &home, checkout, data_dir, workspace));
            let trial = sandbox.test("true", workspace).output();
            let problem = match trial {
                Ok(trial) if trial.status.success() => return Ok(sandbox),
                Ok(trial) => String::from_utf8_lossy(&trial.stderr).trim().to_owned(),
                Err(error) => format!("cannot run bwrap: {error}"),
            };
            refuse!(
                "tests run only under bubblewrap, and {problem}\nInstall it (apt-get install bubblewrap), or pass --no-sandbox to run them with your own rights and network."
            );
        }
        for borrowed in &workspace.borrowed {
            tracing::warn!("without the sandbox, {borrowed} is empty in the copy that is tested");
        }
        Ok(sandbox)
    }

    /// With no network, and nothing of the user's but tools.
    pub(super) fn test(&self, script: &str, workspace: &Workspace) -> Command {
        let mut command = match &self.isolation {
            Some(isolation) => bubblewrap(isolation),
            None => Command::new("sh"),
        };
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
        let mut isolation =
            ["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"].map(Into::into).to_vec();
        mount_workbench(&mut isolation, &self.checkout, workspace);
        let mut command =
            if self.isolation.is_some() { bubblewrap(&isolation) } else { Command::new("sh") };
        command
            .args(["-c", script])
            .env("GIT_CEILING_DIRECTORIES", workspace.folder())
            .current_dir(workspace.tree());
        command
    }
}

fn bubblewrap(isolation: &[std::ffi::OsString]) -> Command {
    let mut command = Command::new("bwrap");
    command.args(isolation).args(["--die-with-parent", "--new-session", "/bin/sh"]);
    command
}

fn isolation(
    options: &RepairOptions,
    home: &Path,
    checkout: &Path,
    data_dir: &Path,
    workspace: &Workspace,
) -> Vec<std::ffi::OsString> {
    let mut isolation: Vec<std::ffi::OsString> = [
        "--unshare-all",
        "--cap-drop",
        "ALL",
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
    ]
    .map(Into::into)
    .to_vec();
    let hidden: Vec<&Path> = HIDDEN
        .iter()
        .map(Path::new)
        .chain([home, data_dir])
        .filter(|path| path.is_dir() && !path.is_symlink())
        .collect();
    for path in hidden.iter().filter(|path| **path != home) {
        isolation.extend([
            "--size".into(),
            options.memory.0.to_string().into(),
            "--tmpfs".into(),
            path.into(),
        ]);
    }
    if home.is_dir() {
        isolation.extend(["--bind".into(), workspace.home().into(), home.into()]);
    }
    for path in
        shared(options, home, &hidden).into_iter().filter(|path| !path.starts_with(checkout))
    {
        isolation.extend(["--ro-bind".into(), path.clone().into(), path.into()]);
    }
    mount_workbench(&mut isolation, checkout, workspace);
    isolation
}

fn mount_workbench(
    isolation: &mut Vec<std::ffi::OsString>,
    checkout: &Path,
    workspace: &Workspace,
) {
    isolation.extend([
        "--bind".into(),
        workspace.tree().into(),
        checkout.into(),
        "--chdir".into(),
        checkout.into(),
    ]);
    for path in workspace.borrowed.iter().map(|path| checkout.join(path)) {
        isolation.extend(["--ro-bind".into(), path.clone().into(), path.into()]);
    }
}
