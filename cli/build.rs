//! Builds the shim for the binary to embed, since `cargo install` installs binaries only.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SOURCES: [&str; 6] =
    ["shim", "crates/format", "crates/settings", "crates/system", "Cargo.toml", "Cargo.lock"];

/// How the shim is built, whatever profile the binary has.
const PROFILE: [&str; 4] =
    ["inherits='release'", "lto='thin'", "codegen-units=1", "strip='debuginfo'"];

/// Lints, coverage and sanitizers are meant for cltape, not for the programs that it records.
const OUTER_SETTINGS: [&str; 5] = [
    "CARGO_ENCODED_RUSTFLAGS",
    "CLIPPY_ARGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTC_WRAPPER",
    "RUSTFLAGS",
];

fn main() -> Result<(), Box<dyn Error>> {
    let (package, out) = (path_from("CARGO_MANIFEST_DIR"), path_from("OUT_DIR"));
    let mut cargo = Command::new(path_from("CARGO"));
    cargo.arg("build");
    if package.join("../shim/Cargo.toml").exists() {
        for source in SOURCES {
            println!("cargo::rerun-if-changed=../{source}");
        }
        cargo.current_dir(package.join("..")).arg("--locked");
    } else {
        println!("cargo::rerun-if-changed=build.rs");
        cargo.arg("--manifest-path").arg(depend_on_published_shim(&package, &out)?);
    }
    let library = if lacks_linker()? {
        // `cargo check` needs neither a linker nor a shim. A build must not succeed without them.
        println!("cargo::rustc-link-arg-bins=--the-shim-needs-a-linker-for-this-target");
        Vec::new()
    } else {
        fs::read(build_shim(cargo, &target_folder(&out))?)?
    };
    if is_for_windows() {
        // The main thread gets as much stack as on Linux.
        let is_gnu = env::var("CARGO_CFG_TARGET_ENV")? == "gnu";
        let option = if is_gnu { "-Wl,--stack," } else { "/STACK:" };
        println!("cargo::rustc-link-arg-bins={option}{}", 8 << 20);
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!("cargo::rustc-env=SHIM_HASH={:016x}", hasher.finish());
    Ok(fs::write(out.join("shim"), library)?)
}

/// A published crate has no shim beside it. This writes the manifest of an empty package that gets
/// it from the registry, with the versions that this crate has locked.
fn depend_on_published_shim(package: &Path, out: &Path) -> io::Result<PathBuf> {
    const MANIFEST: &str = concat!(
        "package = { name = 'embedder', edition = '2024' }\n",
        "lib.path = 'unused.rs'\n",
        concat!("dependencies.cltape-shim = '=", env!("CARGO_PKG_VERSION"), "'\n"),
        "[workspace]\n",
    );
    fs::write(out.join("Cargo.toml"), MANIFEST)?;
    // Distributions remove the lock file, and supply their own versions.
    if let Ok(lock) = fs::read(package.join("Cargo.lock")) {
        fs::write(out.join("Cargo.lock"), lock)?;
    }
    Ok(out.join("Cargo.toml"))
}

/// A folder apart from the outer build's, which is locked, but common to all its profiles.
fn target_folder(out: &Path) -> PathBuf {
    let outer = out.ancestors().find(|folder| folder.join(".rustc_info.json").exists());
    outer.unwrap_or(out).join("embedded")
}

fn build_shim(mut cargo: Command, folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let target = env::var("TARGET")?;
    cargo.env("CARGO_BUILD_BUILD_DIR", folder);
    cargo.args(["--profile", "shim", "--package", "cltape-shim"]);
    cargo.args(PROFILE.map(|setting| format!("--config=profile.shim.{setting}")));
    cargo.arg(format!("--config=target.{target}.rustflags={:?}", path_remappings()));
    cargo.args(["--target", &target, "--target-dir"]).arg(folder);
    for name in OUTER_SETTINGS {
        cargo.env_remove(name);
    }
    if !cargo.status()?.success() {
        return Err("the shim did not build".into());
    }
    let name = if is_for_windows() { "cltape_shim.dll" } else { "libcltape_shim.so" };
    Ok(folder.join(target).join("shim").join(name))
}

/// Whoever keeps this machine's paths out of the binary means the library in it too.
fn path_remappings() -> Vec<String> {
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let remappings = flags.split('\x1f').filter(|flag| flag.starts_with("--remap-path-prefix="));
    remappings.map(String::from).collect()
}

/// For another processor's Linux, cargo would try this machine's linker unless it is told of one.
fn lacks_linker() -> Result<bool, env::VarError> {
    let is_foreign = env::var("CARGO_CFG_TARGET_ARCH")? != env::consts::ARCH;
    Ok(is_foreign && !is_for_windows() && env::var_os("RUSTC_LINKER").is_none())
}

fn is_for_windows() -> bool {
    env::var_os("CARGO_CFG_WINDOWS").is_some()
}

fn path_from(variable: &str) -> PathBuf {
    env::var_os(variable).expect("cargo sets this for every build script").into()
}
