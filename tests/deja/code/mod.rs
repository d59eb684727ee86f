//! `deja code`, on small real repositories.

mod backups;
mod failures;
mod finding;
mod indexing;
mod notes;
mod repair;
mod trajectories;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Run, deja};

const CART: &str = "\
from shop.tax import levy


def subtotal(items):
    return sum(price * count for price, count in items)


def total(items, country):
    gross = subtotal(items)
    if gross >= 100:
        gross = gross - 10
    return gross + levy(gross, country)
";
const TAX: &str = "\
RATES = {'de': 19, 'fr': 20}


def levy(amount, country):
    if country not in RATES:
        raise ValueError('there is no duty table for this destination')
    return amount * RATES[country] // 100
";
const MAIL: &str = "\
def send_receipt(address, server):
    \"\"\"Deliver a letter to the customer's inbox.\"\"\"
    server.deliver(address)
";

/// A checkout at `shop`, and a data directory beside it.
struct Repo {
    folder: TempDir,
    root: PathBuf,
}

impl Repo {
    fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        let repo = Self { root: folder.path().join("shop"), folder };
        std::fs::create_dir(&repo.root).unwrap();
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo
    }

    fn shop() -> Self {
        let repo = Self::empty();
        repo.commit(
            "Open the shop",
            &[
                ("shop/__init__.py", ""),
                ("shop/cart.py", CART),
                ("shop/tax.py", TAX),
                ("shop/mail.py", MAIL),
            ],
        );
        repo
    }

    fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.root).env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]);
        let output = git.args(args).output().unwrap();
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn replace(&self, path: &str, from: &str, to: &str) {
        assert!(self.read(path).contains(from), "{path} lacks {from}");
        self.write(path, self.read(path).replace(from, to));
    }

    /// Commits these files and all else that has changed, and returns the commit's id.
    fn commit(&self, message: &str, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, text)| self.write(path, text));
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// A path outside the checkout.
    fn beside(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn run(&self, args: &[&str], stdin: &[u8]) -> Run {
        deja(
            &[
                &[
                    "code",
                    "--repo",
                    self.root.to_str().unwrap(),
                    "--data-dir",
                    &self.beside("store"),
                ],
                args,
            ]
            .concat(),
            stdin,
        )
    }

    /// The JSON of a command, and its exit status.
    fn answer(&self, args: &[&str]) -> (Value, i32) {
        let run = self.run(&[args, &["--json"]].concat(), b"");
        (run.json().pop().unwrap_or_else(|| panic!("{args:?}: {}", run.err)), run.code)
    }

    fn ask(&self, args: &[&str]) -> Value {
        let (answer, code) = self.answer(args);
        assert_eq!(code, 0, "{args:?}: {answer:#}");
        answer
    }

    #[track_caller]
    fn refuses(&self, args: &[&str], reason: &str) {
        let run = self.run(args, b"");
        assert!(run.code != 0 && run.err.contains(reason), "{args:?}: {run:?}");
    }
}

/// One field of each entry of a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}
