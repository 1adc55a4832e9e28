//! What the child cannot do, and what becomes of the parent when it fails.

mod common;

use std::fs;
use std::path::Path;
use std::time::Duration;

use cltape_source::{Compiler, CompilerLimits, Error, KernelFootprint, Target, Unit};

fn compiler() -> Compiler {
    Compiler::new(vec![common::child().into(), "footprints".into()])
}

fn compiler_with(variable: &str) -> Compiler {
    Compiler::new(vec!["env".into(), variable.into(), common::child().into(), "footprints".into()])
}

fn compile(
    compiler: &Compiler,
    source: &str,
    options: &str,
) -> Result<Vec<KernelFootprint>, Error> {
    let unit = Unit { source: source.into(), options: options.into(), ..Unit::default() };
    compiler.footprints(&[unit], &Target::default())
}

/// A source that expands to 2⁴⁰ statements.
fn endless_source() -> String {
    let doublings: String = (0..40).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    format!("#define M0 x++;\n{doublings}kernel void k(int x) {{ M40 }}")
}

#[test]
fn files_on_disk_are_out_of_reach() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("outside.h"), "#define SEEN\n").unwrap();
    let folder = folder.path().display();
    let (file, up) = (format!("{folder}/outside.h"), "../".repeat(12));

    let attempts = [
        (format!("#include \"{file}\""), String::new()),
        (format!("#include \"{up}{file}\""), String::new()),
        (format!("#include <{up}{file}>"), String::new()),
        (format!("#if __has_include(\"{file}\")\n#define SEEN\n#endif"), String::new()),
        ("#include <outside.h>".into(), format!("-I {folder} -isystem {folder}")),
        (String::new(), format!("-include {file} -imacros {file} -Wp,-include,{file}")),
        (String::new(), format!("-Xclang -include -Xclang {file} -D \"\" -include{file}")),
    ];
    let compiler = compiler();
    for (attempt, options) in attempts {
        let source = format!("{attempt}\n#ifndef SEEN\nkernel void unseen() {{}}\n#endif");
        let kernels = compile(&compiler, &source, &options).unwrap();
        assert_eq!(kernels.len(), 1, "{attempt} {options}");
    }
}

#[test]
fn options_write_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("written");
    let options = format!("-MD -MF {0} -o {0} -Wp,-MD,{0}", file.display());
    compile(&compiler(), "kernel void k() {}", &options).unwrap();
    assert!(!file.exists());
}

#[test]
fn a_crash_is_an_error() {
    let result = compile(&compiler(), "#pragma clang __debug crash\n", "");
    assert!(matches!(result, Err(Error::Crashed(_))), "{result:?}");
}

/// A compiler that notes each child's id in a file.
fn counted_compiler(ids: &Path) -> Compiler {
    let script = r#"echo $$ >> "$0"; exec "$1" footprints"#;
    Compiler::new(vec!["sh".into(), "-c".into(), script.into(), ids.into(), common::child().into()])
}

fn private_bytes(compiler: &Compiler, source: &str, options: &str) -> u64 {
    compile(compiler, source, options).unwrap()[0].private_bytes
}

const SIZED: &str = "#ifndef N\n#define N 1\n#endif\nkernel void k(global int *o) { int a[N]; a[*o] = 1; o[1] = a[0]; }";

#[test]
fn a_child_answers_many_questions_and_remembers_nothing_of_them() {
    let ids = tempfile::NamedTempFile::new().unwrap();
    let compiler = counted_compiler(ids.path());
    for length in 2..20 {
        assert_eq!(private_bytes(&compiler, SIZED, &format!("-DN={length}")), 4 * length);
        assert_eq!(private_bytes(&compiler, SIZED, ""), 4);
    }
    // On a busy machine an answer may take so long that its child is replaced.
    assert!(fs::read_to_string(ids).unwrap().lines().count() < 10);
}

#[test]
fn a_child_that_has_died_costs_no_other_source_its_answer() {
    let compiler = compiler();
    assert_eq!(private_bytes(&compiler, SIZED, ""), 4);
    let result = compile(&compiler, "#pragma clang __debug crash\n", "");
    assert!(matches!(result, Err(Error::Crashed(_))), "{result:?}");
    // This child dies with its thread, while it is idle.
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(private_bytes(&compiler, SIZED, "-DN=2"), 8)).join().unwrap();
    });
    assert_eq!(private_bytes(&compiler, SIZED, "-DN=3"), 12);
}

#[test]
fn time_is_limited() {
    let time = Duration::from_millis(300);
    let compiler = compiler().with_limits(CompilerLimits { time, ..CompilerLimits::default() });
    assert_eq!(compile(&compiler, &endless_source(), ""), Err(Error::TimedOut(time)));
}

#[test]
fn memory_is_limited() {
    let compiler = compiler()
        .with_limits(CompilerLimits { memory_bytes: 96 << 20, ..CompilerLimits::default() });
    compiler.probe().unwrap();
    let result = compile(&compiler, &endless_source(), "");
    assert!(matches!(result, Err(Error::Crashed(_))), "{result:?}");
}

#[test]
fn a_child_that_does_not_start_or_answer_is_an_error() {
    for program in ["/nonexistent", "false", "true"] {
        assert!(matches!(Compiler::new(vec![program.into()]).probe(), Err(Error::NotRun(_))));
    }
}

#[test]
fn libclang_path_is_obeyed() {
    let installation = compiler().probe().unwrap();
    assert!(installation.version.contains("clang version"));
    assert!(installation.headers.join("opencl-c-base.h").is_file());

    let folder = tempfile::tempdir().unwrap();
    let chosen = compiler_with(&format!("LIBCLANG_PATH={}", folder.path().display()));
    assert!(matches!(chosen.probe(), Err(Error::LibclangMissing(_))));

    let library = folder.path().join("libclang.so");
    std::os::unix::fs::symlink(&installation.library, &library).unwrap();
    assert_eq!(chosen.probe().unwrap().library, library);
}

#[test]
fn a_library_without_headers_sizes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("a/b/lib/libclang.so");
    fs::create_dir_all(library.parent().unwrap()).unwrap();
    fs::copy(compiler().probe().unwrap().library, &library).unwrap();
    let result = compiler_with(&format!("LIBCLANG_PATH={}", library.display())).probe();
    assert!(matches!(result, Err(Error::HeadersMissing { .. })), "{result:?}");
}
