use std::process::Command;

use tempfile::TempDir;

/// The paths of a new authority's certificate, and of one that it has issued to `localhost`.
pub(crate) struct Certificates {
    _folder: TempDir,
    pub(crate) ca: String,
    pub(crate) cert: String,
    pub(crate) key: String,
}

impl Certificates {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let issue = |options: &str| {
            let args = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 {options}"
            );
            let output = Command::new("openssl")
                .args(args.split(' '))
                .current_dir(&folder)
                .output()
                .unwrap();
            assert!(output.status.success(), "{output:?}");
        };
        issue("-subj /CN=authority -keyout ca.key -out ca.pem");
        issue(
            "-subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        );
        let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"]
            .map(|name| folder.path().join(name).display().to_string());
        Self { _folder: folder, ca, cert, key }
    }
}
