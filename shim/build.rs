//! Makes the shim pass for `libOpenCL.so.1`: its name, and its symbols' versions.

use std::path::PathBuf;
use std::{env, fs};

/// A program that was linked against a loader asks for each symbol by its version. The script only
/// declares the versions, and `version_export!` assigns them. Linking fails if one is missing here.
const VERSIONS: [&str; 8] = ["1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "3.0", "3.1"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        let script =
            PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo")).join("exports.map");
        let nodes = VERSIONS.map(|version| format!("OPENCL_{version} {{}};\n"));
        fs::write(&script, nodes.concat()).expect("the build folder is writable");
        println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}", script.display());
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libOpenCL.so.1");
        // Drivers keep pointers to the shim's callbacks after a loader has unloaded its layers.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
