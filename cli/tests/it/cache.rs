//! The folder that the shim is unpacked to.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use crate::support::{Bench, CLTAPE, Run};

/// A bench whose cache is `cache` in its folder, with the folder `temporary` to fall back on.
fn bench_with_cache(cache: &str) -> Bench {
    let bench = Bench::on(&[]);
    let (cache, temporary) = (bench.path(cache), bench.path("temporary"));
    bench.with("XDG_CACHE_HOME", cache).with("TMPDIR", temporary)
}

fn real_path(bench: &Bench, name: &str) -> PathBuf {
    bench.path(".").canonicalize().unwrap().join(name)
}

#[track_caller]
fn expect_fallback(bench: &Bench) {
    assert!(bench.shim().starts_with(real_path(bench, "temporary")), "{:?}", bench.shim());
    bench.run("cltape record -o t -- endings kill 1").remarks("recorded 1 process");
}

#[test]
fn the_folder_is_private_and_holds_every_name() {
    let bench = bench_with_cache("cache");
    let racers: Vec<_> = (0..4).map(|_| bench.command("cltape shim-path").start()).collect();
    racers.into_iter().for_each(|racer| drop(racer.finish().expect(0)));
    let shim = bench.shim();
    let folder = shim.parent().unwrap();
    assert!(folder.starts_with(real_path(&bench, "cache/cltape")));
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(folder.read_dir().unwrap().count(), 4);
    let target = |name| folder.join(name).canonicalize().unwrap();
    assert_eq!([target("libOpenCL.so"), target("libOpenCL.so.1")], [shim.as_path(); 2]);
    assert_eq!(target("cltape"), Path::new(CLTAPE).canonicalize().unwrap());
}

#[test]
fn a_damaged_folder_is_mended() {
    let bench = bench_with_cache("cache");
    let shim = bench.shim();
    let whole = fs::read(&shim).unwrap();
    fs::write(&shim, &whole[..1000]).unwrap();
    fs::remove_file(shim.with_file_name("libOpenCL.so")).unwrap();
    assert_eq!(bench.shim(), shim);
    assert!(fs::read(shim.with_file_name("libOpenCL.so")).unwrap() == whole);
}

#[test]
fn a_path_that_the_dynamic_linker_would_split_is_avoided() {
    for cache in ["my cache", "my:cache", "$ORIGIN"] {
        expect_fallback(&bench_with_cache(cache));
    }
}

#[test]
fn a_cache_that_cannot_be_created_is_avoided() {
    let bench = bench_with_cache("file/cache");
    fs::write(bench.path("file"), "").unwrap();
    expect_fallback(&bench);
}

#[test]
fn a_folder_that_others_can_change_is_avoided() {
    for open in ["cache", "cache/cltape"] {
        let bench = bench_with_cache("cache");
        bench.shim();
        fs::set_permissions(bench.path(open), Permissions::from_mode(0o777)).unwrap();
        expect_fallback(&bench);
    }
}

#[test]
fn a_link_in_the_folders_place_is_not_followed() {
    let bench = bench_with_cache("cache");
    bench.run("mkdir -m 700 cache elsewhere").expect(0);
    symlink(bench.path("elsewhere"), bench.path("cache/cltape")).unwrap();
    expect_fallback(&bench);
    assert_eq!(bench.path("elsewhere").read_dir().unwrap().count(), 0);
}

/// Gives a file to a second user. Only the superuser can, so for anyone else a namespace shows one
/// of the system's own files there, whose owner it does not know.
fn shim_with_foreign(bench: &Bench, path: &Path) -> PathBuf {
    const NOBODY: u32 = 65534;
    if chown(path, Some(NOBODY), None).is_ok() {
        return bench.shim();
    }
    let foreign = if path.is_dir() { "/usr/share" } else { "/etc/passwd" };
    let mut command = bench.command("unshare --map-root-user --mount sh -c");
    command.arg(format!("mount --bind {foreign} \"$0\" && cltape shim-path")).arg(path);
    command.run().expect(0).stdout.trim_end().into()
}

#[test]
fn what_belongs_to_another_user_is_never_loaded() {
    // The library, its folder, and the folder of all versions.
    for depth in 0..3 {
        let bench = bench_with_cache("cache");
        let shim = shim_with_foreign(&bench, bench.shim().ancestors().nth(depth).unwrap());
        assert!(shim.starts_with(real_path(&bench, "temporary")), "{shim:?}");
    }
}

#[test]
fn a_library_that_others_can_change_is_avoided() {
    let bench = bench_with_cache("cache");
    fs::set_permissions(bench.shim(), Permissions::from_mode(0o666)).unwrap();
    expect_fallback(&bench);
}

#[test]
fn a_link_in_the_librarys_place_is_replaced() {
    let bench = bench_with_cache("cache");
    let shim = bench.shim();
    fs::rename(&shim, bench.path("lookalike")).unwrap();
    symlink(bench.path("lookalike"), &shim).unwrap();
    assert!(bench.shim() == shim && !shim.is_symlink());
}
