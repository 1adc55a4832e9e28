//! Makes the shim pass for `libOpenCL.so.1`: its name, and its symbols' versions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use cltape_format::api::Function;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        let script =
            PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo")).join("exports.map");
        fs::write(&script, version_script()).expect("the build folder is writable");
        println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}", script.display());
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libOpenCL.so.1");
        // Drivers keep pointers to the shim's callbacks after a loader has unloaded its layers.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}

/// A program that was linked against a loader asks for each symbol by its version.
fn version_script() -> String {
    let mut nodes = BTreeMap::<_, String>::new();
    for spec in Function::ALL.iter().map(|function| function.spec()).filter(|spec| spec.exported) {
        *nodes.entry(spec.origin.symbol_version()).or_default() += &format!("  {};\n", spec.name);
    }
    nodes.iter().map(|(version, symbols)| format!("OPENCL_{version} {{\n{symbols}}};\n")).collect()
}
