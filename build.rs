//! The inspector's files are built into the binary, and cargo does not know that by itself.

fn main() {
    println!("cargo::rerun-if-changed=src/inspector");
}
