//! Isolation on Linux.
//!
//! The workspace is mounted where the checkout is. So a package that is installed as a link to the
//! checkout loads the patched code, and no absolute path reaches the user's files.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{PASSED_ON, RepairOptions, Workspace};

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

/// bubblewrap's arguments for each kind of command.
pub(super) struct Bubblewrap {
    for_tests: Vec<OsString>,
    for_proposers: Vec<OsString>,
}

impl Bubblewrap {
    pub(super) fn new(
        options: &RepairOptions,
        home: &Path,
        checkout: &Path,
        data_dir: &Path,
        workspace: &Workspace,
    ) -> Self {
        let mut for_proposers =
            ["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"].map(Into::into).to_vec();
        mount_workbench(&mut for_proposers, checkout, workspace);
        Self { for_tests: isolation(options, home, checkout, data_dir, workspace), for_proposers }
    }

    pub(super) fn shell_for_tests(&self) -> Command {
        shell(&self.for_tests)
    }

    pub(super) fn shell_for_proposers(&self) -> Command {
        shell(&self.for_proposers)
    }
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

fn shell(isolation: &[OsString]) -> Command {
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
) -> Vec<OsString> {
    let mut isolation: Vec<OsString> = [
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

fn mount_workbench(isolation: &mut Vec<OsString>, checkout: &Path, workspace: &Workspace) {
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
