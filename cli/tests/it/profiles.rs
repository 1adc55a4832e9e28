//! Profiles in every dialect and pasted form, through `cltape devices --profile`.

use std::collections::BTreeSet;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Bench, Driver, Ran, column, repository};

/// A made-up machine in the dialect of AMD's `clinfo`.
const AMD_DIALECT: &str = include_str!("profiles/amd-dialect.txt");

/// A made-up machine in the usual dialect, with a platform that has no devices, and twin cards.
const TWINS: &str = include_str!("profiles/twins.txt");

const FEATURES: [&str; 9] = [
    "CL_DEVICE_IL_VERSION",
    "CL_DEVICE_IMAGE_MAX_ARRAY_SIZE",
    "CL_DEVICE_MAX_NUM_SUB_GROUPS",
    "CL_DEVICE_MAX_PIPE_ARGS",
    "CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT",
    "CL_DEVICE_OPENCL_C_ALL_VERSIONS",
    "CL_DEVICE_OPENCL_C_FEATURES",
    "CL_DEVICE_QUEUE_ON_HOST_PROPERTIES",
    "CL_DEVICE_SVM_CAPABILITIES",
];

fn show(bench: &Bench, text: impl AsRef<[u8]>, selector: &str) -> Ran {
    fs::write(bench.path("dump"), text).unwrap();
    bench.run(&format!("cltape devices --format json --profile dump{selector}"))
}

#[track_caller]
fn read(bench: &Bench, text: impl AsRef<[u8]>, selector: &str) -> Value {
    show(bench, text, selector).expect(0).json()["devices"][0].take()
}

fn pasted_forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let each_line = |change: &dyn Fn(&str) -> String| {
        text.lines().map(|line| change(line) + "\n").collect::<String>()
    };
    let collapsed = each_line(&|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let chat = |dump: &str| {
        format!(
            "Name: Ada {{she/her}}\nGlobal memory size looks wrong, I think\nDriver version: new\n\
             me@box:~$ clinfo\n```text\n{dump}```\nVersion: 2\nDevice name is odd, too. Thanks!"
        )
    };
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
    vec![
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("BOM and CRLF", windows.clone().into()),
        ("no final line break", text.trim_end().into()),
        ("tabs as spaces", text.replace('\t', " ").into()),
        ("no-break spaces", each_line(&|line| line.replace("  ", " \u{a0}")).into()),
        ("in a chat", chat(text).into()),
        ("collapsed, in a chat", chat(&collapsed).into()),
        ("quoted twice", each_line(&|line| format!("> >{line}")).into()),
        ("in backticks", each_line(&|line| format!("`{line}`")).into()),
        ("coloured by grep", text.replace("size", "\x1b[01;31m\x1b[Ksize\x1b[m\x1b[K").into()),
    ]
}

#[test]
fn every_dialect_agrees_with_the_driver() {
    let bench = Bench::on(&[Driver::Pocl, Driver::Oclgrind, Driver::Rusticl]);
    let bench = bench.with("POCL_MEMORY_LIMIT", "1");
    let own = bench.run("cltape devices --format json").expect(0);
    let dumps = ["clinfo", "clinfo --raw", "clinfo --json", "clinfo --all-props"];
    let dumps = dumps.map(|line| (line, bench.run(line).expect(0).stdout));
    for id in ["#0:0", "#1:0", "#2:0"] {
        let real = read(&bench, &own.stdout, id);
        for (line, dump) in &dumps {
            let device = read(&bench, dump, id);
            assert_eq!(device["lacking"], Value::Null, "{line} {id}");
            for name in FEATURES.iter().filter(|&name| real["properties"].get(name).is_some()) {
                // The JSON of a 1.2 device has another name for the flags of queues.
                let is_read = device["properties"].get(name).is_some();
                assert!(
                    is_read || name.contains("QUEUE") && line.ends_with("json"),
                    "{line} {name}"
                );
            }
            for (name, value) in device["properties"].as_object().unwrap() {
                // `--all-props` also asks what the device's version does not define.
                let stated = real["properties"].get(name);
                assert!(stated.is_none_or(|stated| stated == value), "{line} {id} {name} {value}");
            }
        }
    }
}

#[test]
fn pasting_changes_nothing() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    let real = ["clinfo", "clinfo --raw", "clinfo --json", "cltape devices --format json"];
    let real = real.map(|line| bench.run(line).expect(0).stdout);
    for dump in real.iter().map(String::as_str).chain([AMD_DIALECT, TWINS]) {
        let clean = read(&bench, dump, "");
        for (form, bytes) in pasted_forms(dump) {
            assert_eq!(read(&bench, bytes, ""), clean, "{form}: {dump:.60}");
        }
    }
}

#[test]
fn a_cut_dump_loses_figures_and_changes_none() {
    let bench = Bench::on_pocl().with("POCL_MEMORY_LIMIT", "1");
    let real = ["clinfo", "clinfo --raw", "clinfo --json"].map(|line| bench.run(line).stdout);
    for dump in real.iter().map(String::as_str).chain([AMD_DIALECT]) {
        let whole = read(&bench, dump, "#0:0");
        let figure = whole["properties"]["CL_DEVICE_MAX_MEM_ALLOC_SIZE"].to_string();
        let cut = read(&bench, &dump[..dump.find(&figure).unwrap() + 5], "#0:0");
        assert!(
            cut["lacking"].as_array().unwrap().contains(&json!("CL_DEVICE_MAX_MEM_ALLOC_SIZE"))
        );
        for (name, value) in cut["properties"].as_object().unwrap() {
            assert_eq!(value, &whole["properties"][name], "{name}");
        }
    }
}

#[test]
fn a_list_is_read_whole_or_not_at_all() {
    let bench = Bench::on(&[]);
    let extensions = "cl_khr_icd cl_khr_fp16 cl_khr_fp64 cl_khr_spir";
    for wrapped in [
        " cl_khr_fp16\ncl_khr_fp64",
        " cl_khr_f\np16 cl_khr_fp64",
        " c\nl_khr_fp16 cl_khr_f    p64",
    ] {
        let dump = format!(
            "Global memory size  1\nDevice Extensions  cl_khr_icd{wrapped} cl_khr_spir\nthanks\n"
        );
        assert_eq!(read(&bench, dump, "")["properties"]["CL_DEVICE_EXTENSIONS"], extensions);
    }
    let first_lines = Bench::on_pocl().run("clinfo").stdout;
    let first_lines: Vec<_> = first_lines.lines().filter(|it| it.contains("Device")).collect();
    let picked = read(&bench, first_lines.join("\n"), "");
    assert_eq!(picked["properties"].get("CL_DEVICE_OPENCL_C_FEATURES"), None);
}

#[test]
fn amd_names_a_device_after_its_figures() {
    let bench = Bench::on(&[]);
    let gpu = read(&bench, AMD_DIALECT, "#radeon");
    assert_eq!(gpu["lacking"], Value::Null);
    assert_eq!([&gpu["id"], &gpu["name"]], ["0:1", "gfx000"]);
    for (name, value) in [
        ("CL_PLATFORM_VERSION", json!("OpenCL 2.1 AMD-APP (1.0)")),
        ("CL_DEVICE_GLOBAL_MEM_SIZE", json!(3_000_000_000_u64)),
        ("CL_DEVICE_MAX_WORK_ITEM_SIZES", json!([256, 128, 64])),
        ("CL_DEVICE_MEM_BASE_ADDR_ALIGN", json!(2048)),
        ("CL_DEVICE_SVM_CAPABILITIES", json!(3)),
        ("CL_DEVICE_VENDOR_ID", json!(0x1002)),
        ("CL_DEVICE_EXTENSIONS", json!("cl_khr_fp64 cl_khr_d3d11_sharing")),
    ] {
        assert_eq!(gpu["properties"][name], value, "{name}");
    }
    assert_eq!(read(&bench, AMD_DIALECT, ""), gpu);
    let cpu = read(&bench, AMD_DIALECT, "#cpu");
    assert_eq!(cpu["name"], "Example Processor");
    assert_eq!(cpu["properties"]["CL_DEVICE_BOARD_NAME_AMD"], Value::Null);
    let other = read(&bench, AMD_DIALECT, "#nvidia");
    assert_eq!(other["properties"]["CL_PLATFORM_VERSION"], "OpenCL 3.0 CUDA 1.0");
}

#[test]
fn twins_need_no_choice_and_repeated_names_are_no_devices() {
    let bench = Bench::on(&[]);
    let first = read(&bench, TWINS, "#example");
    assert_eq!(first["id"], "1:0");
    assert_eq!(first["properties"]["CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV"], 6);
    assert_eq!(first["properties"]["CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV"], 1);
    assert_eq!(read(&bench, TWINS, "#1:1")["properties"]["CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV"], 0);
    show(&bench, TWINS, "#other").refuses("these: 1:0 Example Card, 1:1 Example Card\n");
}

#[test]
fn an_excerpt_gives_what_it_holds_and_names_the_rest() {
    let bench = Bench::on(&[]);
    let excerpt = "$ clinfo | grep -i memory\nGlobal memory size 4096 (4KiB)\n\
                   Local memory size <printDeviceInfo:9: get CL_DEVICE_LOCAL_MEM_SIZE : error -30>\n\
                   Local memory size per CU (AMD) 65536 (64KiB)\nMax memory allocation 1024";
    let device = read(&bench, excerpt, "");
    let figures =
        json!({ "CL_DEVICE_GLOBAL_MEM_SIZE": 4096, "CL_DEVICE_MAX_MEM_ALLOC_SIZE": 1024 });
    assert_eq!(device["properties"], figures);
    let shown = bench.run("cltape devices --profile dump").expect(0);
    shown.prints("Lacking:\n  CL_DEVICE_LOCAL_MEM_SIZE\n");

    let raw = "[POCL/0]  CL_DEVICE_LOCAL_MEM_SIZE  1\n[NV/0]  CL_DEVICE_GLOBAL_MEM_SIZE  2\n";
    let figures = json!({ "CL_DEVICE_GLOBAL_MEM_SIZE": 2, "CL_PLATFORM_NAME": "NVIDIA CUDA" });
    assert_eq!(read(&bench, raw, "#nvidia")["properties"], figures);
}

#[test]
fn a_garbled_figure_is_an_error_that_names_its_line() {
    let bench = Bench::on(&[]);
    for (line, found) in [
        ("Global memory size    4 GB", "4 GB"),
        ("Global memory size    lots of it", "lots of it"),
        ("Max memory allocation:\t 12x45", "12x45"),
        ("Max memory allocation  99999999999999999999", "99999999999999999999"),
        ("Max work item sizes  256x0x64", "256x0x64"),
        ("[NV/0]  CL_DEVICE_MEM_BASE_ADDR_ALIGN  100", "100"),
        ("{ \"CL_DEVICE_LOCAL_MEM_SIZE\" : 48k, ", "48k"),
    ] {
        let ran = show(&bench, format!("Hello,\n\n{line}\n"), "");
        ran.remarks("line 3 gives CL_DEVICE_").refuses(&format!("as \"{found}\", which must be"));
    }
    let garbled = AMD_DIALECT.replace("8000000000", "8OOO");
    read(&bench, &garbled, "");
    show(&bench, &garbled, "#cpu").refuses("8OOO");
    show(&bench, "Hello", "").refuses("it describes no device");
    bench.run("cltape devices --profile /dev/zero").refuses("too large");
}

#[test]
fn a_file_wins_over_a_built_in_name() {
    let bench = Bench::on(&[]);
    let shown = |name| bench.run(&format!("cltape devices --profile {name}"));
    shown("HD-7970").expect(0).prints("Tahiti").prints("Sources:\n  github.com/openwall/john");
    shown("tahit").refuses(", tahiti, ");
    fs::write(bench.path("tahiti"), TWINS).unwrap();
    shown("tahiti").expect(0).prints("Example Card");
}

/// Set `UPDATE_DOCS=1` to rewrite the table.
#[test]
fn built_in_profiles_are_sound_and_the_manual_lists_them() {
    let bench = Bench::on(&[]);
    let listing = bench.run("cltape devices --profiles --format json").expect(0);
    let devices = listing.json()["devices"].take();
    let names = column(&devices, "id");
    assert_eq!(names.iter().map(Value::as_str).collect::<BTreeSet<_>>().len(), names.len());

    let text = bench.run("cltape devices --profiles").expect(0).stdout;
    let cells = |line: &str| {
        let cells = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty());
        cells.collect::<Vec<_>>().join(" | ")
    };
    let mut lines = text.lines().map(cells);
    let mut table = format!("| {} | Source |\n{}|\n", lines.next().unwrap(), "|---".repeat(7));
    for (line, device) in lines.zip(devices.as_array().unwrap()) {
        // Reading it as a stranger's file checks its limits.
        let checked =
            read(&bench, &listing.stdout, &format!("#{}", device["id"].as_str().unwrap()));
        assert_eq!(checked["properties"], device["properties"]);
        let origins = column(&device["sources"], "origin");
        let origins: Vec<_> = origins.iter().filter_map(Value::as_str).collect();
        table += &format!("| {line} | {} |\n", origins.join("; "));
    }

    let path = repository().join("docs/reference/profiles.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_at(page.find("| Name | Card |").unwrap());
    let expected = format!("{before}{table}{}", &rest[rest.find("\n\n").unwrap() + 1..]);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "run this test with UPDATE_DOCS=1 to write:\n{table}");
    }
}
