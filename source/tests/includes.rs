mod common;

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use cltape_format::includes::Includes;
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
        self.discover_with(source, options, |command| command)
    }

    fn discover_without_libclang(&self, source: &str, options: &str) -> Includes<ByteBuf> {
        self.discover_with(source, options, |command| command.env("LIBCLANG_PATH", self.0.path()))
    }

    fn discover_with(
        &self,
        source: &str,
        options: &str,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Includes<ByteBuf> {
        let mut command = Command::new(common::child());
        adjust(command.args(["includes", options]).current_dir(&self.0));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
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
            "#include \"b.h\"\n#include <b.h>\n#include \"here.h\"\n#include_next <a.h>",
        ),
        ("my lib/b.h", ""),
        ("b.h", ""),
        ("later/a.h", ""),
    ]);
    let includes = project.discover_without_libclang("#include <a.h>", "-I \"my lib\" -Ilater");
    assert_whole(&includes, &["my lib/a.h", "my lib/b.h", "b.h", "here.h", "later/a.h"]);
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
fn branches_for_other_drivers_are_followed() {
    let project = Project::new(&[
        ("nv.h", "#include \"deep.h\"\n#include \"absent.h\""),
        ("deep.h", ""),
        ("d/amd.h", "#include M2S(DIR/deeper.h)"),
        ("d/deeper.h", ""),
    ]);
    let source = "#ifdef __NV_CL_C_VERSION\n#include \"nv.h\"\n#include <cuda.h>\n\
                  #elif defined __AMD__\n#include M2S(DIR/amd.h)\n#endif\n\
                  #ifdef USER_HEADER\n#include USER_HEADER\n#endif";
    let includes = project.discover(source, &format!("{STRINGIFY} -D DIR=d"));
    assert_whole(&includes, &["nv.h", "deep.h", "d/amd.h", "d/deeper.h"]);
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
    let includes = project.discover_with(source, "", |child| child.args(["given.h", "other.h"]));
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
            "<source>:3: __has_include found a.h, but will not elsewhere",
            "<source>:1: the included file absent.h was not found",
            "<source>:2: this #include does not expand to a file name",
            "twice.h:1: this #include asks for b.h as well as a.h, which replaces it",
        ]
    );
}

#[test]
fn without_libclang_a_computed_name_is_a_gap() {
    let project = Project::new(&[("a.h", ""), ("b.h", "")]);
    let includes = project.discover_without_libclang("#include <a.h>\n#include B", "-DB=<b.h>");
    assert_eq!(includes.files.len(), 1);
    assert!(matches!(&includes.gaps[..], [gap] if gap.contains("libclang is not available")));
}
