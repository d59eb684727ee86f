//! Finds ONNX Runtime's shared library, or gets Microsoft's build of it.

use std::env::consts::{ARCH, DLL_EXTENSION, OS};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::download::{draft_in, fetch, keep, unpack, verify};
use crate::EmbedderSettings;

const WHEEL_VERSION: &str = "1.32.0";
const ARCHIVE_VERSION: &str = "1.24.2";
const SYSTEM_FOLDERS: [&str; 5] =
    ["/usr/local/lib", "/usr/lib", "/usr/lib64", "/opt/homebrew/lib", "/opt/conda/lib"];

struct Build {
    platform: (&'static str, &'static str),
    wheel_tag: &'static str,
    /// The SHA-256 of the library in the wheel.
    library_sum: &'static str,
    archive_tag: &'static str,
    archive_sum: &'static str,
}

const BUILDS: [Build; 3] = [
    Build {
        platform: ("linux", "x86_64"),
        wheel_tag: "manylinux_2_28_x86_64",
        library_sum: "6c1585d1bbf45b0712ea4a21b705c5fcb4ba04ff2e30f1fbf81a49faf658638f",
        archive_tag: "linux-x64",
        archive_sum: "43725474ba5663642e17684717946693850e2005efbd724ac72da278fead25e6",
    },
    Build {
        platform: ("linux", "aarch64"),
        wheel_tag: "manylinux_2_28_aarch64",
        library_sum: "49852228a93995158b2a813d4df487d47a1b76b0eaa894507ef49e91b6d7954a",
        archive_tag: "linux-aarch64",
        archive_sum: "6715b3d19965a2a6981e78ed4ba24f17a8c30d2d26420dbed10aac7ceca0085e",
    },
    Build {
        platform: ("macos", "aarch64"),
        wheel_tag: "macosx_14_0_arm64",
        library_sum: "fa585fabbea65b823b9a8f7e27d46aee3989d1be7e36b528203d3a1fd613aae7",
        archive_tag: "osx-arm64",
        archive_sum: "0af4fa503e8ea285245b47ee42d0a7461b8156a81270857da0c1d4ecf858abde",
    },
];

const WAYS: &str = "install pip and run `deja setup`, or install ONNX Runtime 1.24 or later (conda-forge's onnxruntime-cpp, \
    or Microsoft's release) and name its library in embedder.runtime or ORT_DYLIB_PATH";

/// Looks in the settings, `ORT_DYLIB_PATH`, the download folder and the system, in that order.
pub(super) async fn find_or_fetch(settings: &EmbedderSettings) -> Result<PathBuf> {
    let variable = std::env::var_os("ORT_DYLIB_PATH").map(PathBuf::from).unwrap_or_default();
    for (origin, path) in [("embedder.runtime", &settings.runtime), ("ORT_DYLIB_PATH", &variable)] {
        if !path.as_os_str().is_empty() {
            return path.canonicalize().with_context(|| {
                format!("cannot find ONNX Runtime at {}, which {origin} names", path.display())
            });
        }
    }
    let (name, folder) =
        (format!("libonnxruntime.{DLL_EXTENSION}"), std::path::absolute(settings.download_dir()?)?);
    let folders = [folder.clone()].into_iter().chain(SYSTEM_FOLDERS.map(PathBuf::from));
    if let Some(found) = folders.map(|folder| folder.join(&name)).find(|path| path.is_file()) {
        return Ok(found);
    }
    let build =
        BUILDS.iter().find(|build| build.platform == (OS, ARCH)).filter(|_| !settings.offline);
    let build = build.with_context(|| {
        format!("ONNX Runtime is not in {} or on this system; {WAYS}", folder.display())
    })?;
    draft_in(&folder)?;
    tracing::info!("fetching ONNX Runtime and the model, once, into {}", folder.display());
    let library = match from_wheel(build, &folder).await {
        Ok(library) => library,
        Err(by_pip) => from_archive(build, &settings.runtime_releases, &folder).await.map_err(|by_archive| {
            anyhow!("cannot get ONNX Runtime: {WAYS}\n  from its wheel: {by_pip:#}\n  from its release archive: {by_archive:#}")
        })?,
    };
    keep(library, &folder.join(&name))?;
    Ok(folder.join(name))
}

fn is_library(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("libonnxruntime."))
        && !path.contains(".dSYM")
}

/// pip knows the user's mirror, proxy and certificates.
async fn from_wheel(build: &Build, folder: &Path) -> Result<NamedTempFile> {
    let scratch = tempfile::tempdir_in(folder)?;
    let mut pip = Command::new("python3");
    pip.args([
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--only-binary=:all:",
        "--retries=1",
        "--python-version=3.11",
    ]);
    pip.args(["--platform", build.wheel_tag, &format!("onnxruntime=={WHEEL_VERSION}"), "--dest"])
        .arg(scratch.path());
    let output = pip.kill_on_drop(true).output().await.context("cannot run python3")?;
    if !output.status.success() {
        bail!(
            "pip failed: {}",
            String::from_utf8_lossy(&output.stderr).trim().lines().last().unwrap_or_default()
        );
    }
    let wheel = scratch.path().read_dir()?.next().context("pip fetched nothing")??.path();
    let mut wheel = zip::ZipArchive::new(File::open(wheel)?)?;
    for index in 0..wheel.len() {
        let entry = wheel.by_index(index)?;
        if entry.enclosed_name().is_some_and(|path| is_library(&path.to_string_lossy())) {
            let library = unpack(entry, folder)?;
            return verify(library.path(), build.library_sum).map(|()| library);
        }
    }
    bail!("the wheel holds no library")
}

async fn from_archive(build: &Build, releases: &str, folder: &Path) -> Result<NamedTempFile> {
    let name = format!("onnxruntime-{}-{ARCHIVE_VERSION}.tgz", build.archive_tag);
    let url = format!("{}/v{ARCHIVE_VERSION}/{name}", releases.trim_end_matches('/'));
    let archive = fetch(&url, folder).await?;
    verify(archive.path(), build.archive_sum)?;
    library_in(File::open(archive.path())?, folder)
}

fn library_in(archive: impl std::io::Read, folder: &Path) -> Result<NamedTempFile> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() && is_library(&entry.path()?.to_string_lossy()) {
            return unpack(entry, folder);
        }
    }
    bail!("the archive holds no library")
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use sha2::{Digest, Sha256};

    use super::*;

    /// Laid out as Microsoft's is, with links before the library.
    fn archive() -> Vec<u8> {
        let mut tar =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        tar.append_link(&mut header, "release/lib/libonnxruntime.so", "libonnxruntime.so.1")
            .unwrap();
        for (name, contents) in
            [("libonnxruntime_providers.so", "others"), ("libonnxruntime.so.1", "ours!!")]
        {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            tar.append_data(&mut header, format!("release/lib/{name}"), contents.as_bytes())
                .unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    /// Answers every request with `body`, and returns its address.
    fn mirror(body: Vec<u8>) -> String {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
                stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
            }
        });
        url
    }

    #[tokio::test]
    async fn the_library_is_taken_from_a_mirrors_archive_only_if_that_has_the_pinned_checksum() {
        let (folder, archive) = (tempfile::tempdir().unwrap(), archive());
        let archive_sum = hex::encode(Sha256::digest(&archive)).leak();
        let (pinned, mirror) = (Build { archive_sum, ..BUILDS[0] }, mirror(archive));
        let library = from_archive(&pinned, &mirror, folder.path()).await.unwrap();
        assert_eq!(std::fs::read(library).unwrap(), b"ours!!");
        let refusal = from_archive(&BUILDS[0], &mirror, folder.path()).await.unwrap_err();
        assert!(refusal.to_string().starts_with("its SHA-256 is"), "{refusal}");
    }
}
