mod common;

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use cltape_format::device::DeviceInfo;
use cltape_format::includes::{IncludeRequest, Includes};
use cltape_source::{Compiler, Target, Unit};
use serde_bytes::ByteBuf;
use tempfile::TempDir;

const STRINGIFY: &str = "-D XM2S(x)=#x -D M2S(x)=XM2S(x)";

/// A program's working folder.
struct Project(TempDir);

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(folder)
    }

    fn discover(&self, source: &str, options: &str) -> Includes<ByteBuf> {
        self.discover_with(source, options, &[])
    }

    /// For a device of which nothing is known. libclang is out of reach.
    fn discover_with(
        &self,
        source: &str,
        options: &str,
        named: &[(&str, &str)],
    ) -> Includes<ByteBuf> {
        let bytes = |text: &str| ByteBuf::from(text);
        let request = IncludeRequest {
            source: bytes(source),
            options: options.to_owned(),
            named_headers: named.iter().map(|&(name, text)| (name.into(), bytes(text))).collect(),
            devices: vec![DeviceInfo::default()],
            ..IncludeRequest::default()
        };
        let mut command = Command::new(common::child());
        command.arg("includes").current_dir(&self.0).env("LIBCLANG_PATH", self.0.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&rmp_serde::to_vec_named(&request).unwrap()).unwrap();
        rmp_serde::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
    }
}

#[track_caller]
fn assert_whole(includes: &Includes<ByteBuf>, paths: &[&str]) {
    assert_eq!(includes.gaps, [""; 0]);
    assert_eq!(includes.files.iter().map(|file| &file.path).collect::<Vec<_>>(), paths);
}

#[test]
fn literal_names_are_searched_as_drivers_do() {
    let project = Project::new(&[
        ("here.h", ""),
        (
            "my lib/a.h",
            "#include \"b.h\"\n#include <c.h>\n#include \"here.h\"\n#include_next <a.h>",
        ),
        ("my lib/b.h", ""),
        ("b.h", ""),
        ("c.h", ""),
        ("later/a.h", ""),
    ]);
    let includes = project.discover("#include <a.h>", "-I \"my lib\" -Ilater");
    assert_whole(&includes, &["my lib/a.h", "my lib/b.h", "c.h", "here.h", "later/a.h"]);
}

#[test]
fn directives_are_lexed_as_a_compiler_does() {
    let project = Project::new(&[("a.h", ""), ("no.h", "")]);
    let source = "\u{FEFF}#include \"a.h\" // one\r\n/*\n#include \"no.h\"\n*/\n\
                  // \\\n#include \"no.h\"\nchar *s = \"\\\"/*\";\n\
                  /**/ # /*\n*/ inc\\\nlude <a.h> /* two */\n%:include\"a.h\"";
    let includes = project.discover(source, "");
    assert_whole(&includes, &["a.h"]);
    let spans = includes.directives.iter().map(|d| &source[d.start as usize..d.end as usize]);
    let expected = ["#include \"a.h\"", "# /*\n*/ inc\\\nlude <a.h>", "%:include\"a.h\""];
    assert_eq!(spans.collect::<Vec<_>>(), expected);
}

#[test]
fn a_file_under_two_spellings_is_stored_once() {
    let project = Project::new(&[("d/a.h", "#pragma once\n#include \"../d/a.h\"")]);
    let includes = project.discover("#include \"d/a.h\"\n#define A <d/a.h>\n#include A", "");
    assert_whole(&includes, &["d/a.h"]);
    assert_eq!(includes.directives.len(), 3);
}

#[test]
fn only_the_branches_that_are_taken_are_followed() {
    let project = Project::new(&[
        ("nv.h", ""),
        ("d/own.h", "#ifndef OWN\n#define OWN\n#include M2S(DIR/deep.h)\n#endif"),
        ("d/deep.h", "#include \"own.h\"\n#define DEEP 2"),
        ("last.h", ""),
    ]);
    let source = "#ifdef __NV_CL_C_VERSION\n#if 1\n#include \"nv.h\"\n#else\n#include <nv.h>\n#endif\n\
                  #elif __OPENCL_VERSION__\n#include M2S(DIR/own.h)\n#else\n#include <cuda.h>\n#endif\n\
                  #if DEEP > 1\n#include <last.h>\n#elif 1\n#include <nv.h>\n#endif";
    let includes = project.discover(source, &format!("{STRINGIFY} -D DIR=d"));
    assert_whole(&includes, &["d/own.h", "d/deep.h", "last.h"]);
}

#[test]
fn a_file_that_includes_itself_without_end_is_a_gap() {
    let project = Project::new(&[("a.h", "#include \"a.h\"\n#include \"a.h\"")]);
    assert!(project.discover("#include <a.h>", "").gaps[0].contains("nest too deeply"));
}

#[test]
fn computed_absolute_names_build_after_the_files_are_gone() {
    let project = Project::new(&[
        ("forced.h", "#define ROWS 3\n#define NEXT \"size.h\""),
        ("cl/types.h", "#include NEXT\nvoid fill(void) {\n  int row[N];\n  row[0] = 1;\n}"),
        ("cl/size.h", "#define N 100"),
    ]);
    let folder = project.0.path().join("cl");
    let options = format!("{STRINGIFY} -D PATH=\"{}\" -include forced.h", folder.display());
    let source = "#include M2S(PATH/types.h)\nkernel void k() { int a[ROWS]; a[0] = 0; fill(); }";
    let includes = project.discover(source, &options);
    drop(project);

    let unit = Unit { source: source.into(), options, includes, named_headers: Vec::new() };
    let compiler = Compiler::new(vec![common::child().into(), "footprints".into()]);
    let kernel = &compiler.footprints(&[unit], &Target::default()).unwrap()[0];
    assert_eq!((kernel.private_bytes, kernel.location.line), (412, 2));
    assert_eq!(kernel.unknowns, []);
    let row = &kernel.variables[0].location;
    assert_eq!((row.file.as_str(), row.line), (folder.join("types.h").to_str().unwrap(), 3));
}

#[test]
fn named_and_built_in_headers_are_left_alone() {
    let project = Project::new(&[("given.h", "")]);
    let source = "#include \"given.h\"\n#define H <other.h>\n#include H\n#include <opencl-c.h>";
    let includes = project.discover_with(source, "", &[("given.h", ""), ("other.h", "")]);
    assert_eq!(includes, Includes::default());
}

#[test]
fn what_cannot_be_bundled_is_a_gap() {
    let project = Project::new(&[("a.h", ""), ("b.h", ""), ("twice.h", "#include H")]);
    let source = "#include \"absent.h\"\n#include UNDEFINED\n#if __has_include(<a.h>)\n#endif\n\
                  #define H <a.h>\n#include <twice.h>\n\
                  #undef H\n#define H <b.h>\n#include <twice.h>";
    assert_eq!(
        project.discover(source, "").gaps,
        [
            "<source>:1: the included file absent.h was not found",
            "<source>:2: this #include does not expand to a file name",
            "<source>:3: __has_include found a.h, but will not elsewhere",
            "twice.h:1: this #include asks for b.h as well as a.h, which replaces it",
        ]
    );
}

#[test]
fn the_macros_of_a_named_header_choose_the_branch() {
    let project = Project::new(&[("host.h", ""), ("device.h", "")]);
    let source =
        "#include <given.h>\n#if ON_DEVICE\n#include <device.h>\n#else\n#include <host.h>\n#endif";
    let includes = project.discover_with(source, "", &[("given.h", "#define ON_DEVICE 1")]);
    assert_whole(&includes, &["device.h"]);
}
