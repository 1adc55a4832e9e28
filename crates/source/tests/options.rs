use cltape_source::options::{Kind, Vetted, join, split};

fn kinds(options: &str) -> Vec<Kind> {
    split(options).into_iter().map(|option| option.kind).collect()
}

#[test]
fn definitions_lose_their_quotes() {
    let options = r#"-D A=1 -DB -DC="a b" -D "D=c d" -DE=\"e.h\" -DF=' ' -D M2S(x)=XM2S(x)"#;
    let expected = ["A=1", "B", "C=a b", "D=c d", "E=\"e.h\"", "F=' '", "M2S(x)=XM2S(x)"];
    assert_eq!(kinds(options), expected.map(|text| Kind::Define(text.into())));
}

#[test]
fn include_paths_come_in_many_spellings() {
    let options = "-Ia -I b\t-I\"c d\"\n-I \"e f\" -I 'g h' -Ii\\ j -I C:\\k\\é -isystem l";
    let expected = ["a", "b", "c d", "e f", "g h", "i j", "C:\\k\\é", "l"];
    assert_eq!(kinds(options), expected.map(|text| Kind::IncludePath(text.into())));
}

#[test]
fn a_folder_of_windows_may_end_in_its_separator() {
    let options = split(r"-I C:\app\kernels\ -DN=4");
    assert_eq!(options[0].kind, Kind::IncludePath(r"C:\app\kernels\".into()));
    assert_eq!(options[1].text, "-DN=4");
}

#[test]
fn options_that_touch_files_take_their_operands_along() {
    let options = "-Xclang -load -Xclang p.so -fplugin=p.so @more -Wp,-MD,d -include-pch p";
    assert_eq!(kinds(options), vec![Kind::FileAccess; 6]);
    assert_eq!(kinds("-o out -MD -MF d -save-temps=/x"), vec![Kind::Incidental; 4]);
}

#[test]
fn the_rest_is_classified() {
    assert_eq!(
        kinds("-cl-std=CL2.0 -U X -include a.h -cl-mad-enable -Werror -fnew-thing -D"),
        [
            Kind::Standard("CL2.0".into()),
            Kind::Undefine("X".into()),
            Kind::ForcedInclude("a.h".into()),
            Kind::Tuning,
            Kind::Tuning,
            Kind::Other,
            Kind::Other,
        ]
    );
}

#[test]
fn only_what_is_known_is_harmless() {
    let harmless = r#"-D A=-b -DC="a - b -1" -DP=/usr/x -UX -cl-std=CL2.0 -cl-nv-maxrregcount 32
        -cl-ext=-all,+cl_khr_fp64 -O3 -Werror -w -x spir -spir-std=1.2 -fno-bin-source"#;
    assert_eq!(split(harmless).into_iter().find(|option| !option.is_harmless()), None);
    let others = [
        "-fnew-thing=file",
        "stray.cl",
        "-x ir",
        "-cl-dump=/tmp/file",
        "-D @file",
        "-D -Xclang",
        r#"-DA="1 -load p.so""#,
        r#"-DA=' "-load" p.so'"#,
        "-DA=\"1\n--config=file\"",
        r"-DA=1\ @file",
        r#"-DA="1 /etc/passwd""#,
        "-cl-nv-arch -load",
        r#"-cl-std="CL1.2 -o file""#,
        r#""-cl-mad-enable -o file""#,
    ];
    for other in others {
        assert!(split(other).iter().all(|option| !option.is_harmless()), "{other}");
    }
}

#[test]
fn an_option_and_its_operand_are_one() {
    let options = ["-ze-opt-large-grf-kernel blur", "-cl-nv-new 4", "-fnew-thing 4", "-w", "@more"];
    let text = options.join(" ");
    assert_eq!(Vec::from_iter(split(&text).iter().map(|it| it.text)), options);
}

#[test]
fn what_is_kept_is_rejoined_unchanged() {
    let mut options = split(r#"  -D  X="a  b" -I "/some where" -w -DOPEN="no end"#);
    options.retain(|option| !matches!(option.kind, Kind::IncludePath(_)));
    assert_eq!(join(options), r#"-D  X="a  b" -w -DOPEN="no end"#);
}

#[test]
fn a_definition_that_could_pass_for_options_goes_through_the_source() {
    let vetted = Vetted::new(r#"-DE=1 -DE="a[i] -i" -D"F(x)=x / 2" -DG=3 -U F -w"#);
    let source = String::from_utf8(vetted.source("\u{feff}code".into())).unwrap();
    let directives = "#undef E\n#define E a[i] -i\n#undef F\n#define F(x) x / 2\n#undef F\n";
    assert_eq!(source, format!("{directives}#line 1\ncode"));
    assert_eq!((join(vetted.kept), vetted.left_out), ("-DE=1 -DG=3 -w".into(), Vec::new()));
}

#[test]
fn what_is_left_out_counts_only_if_it_can_change_results() {
    let changes = |options| Vec::from_iter(split(options).iter().map(|it| it.can_change_results()));
    let idle = "-I x -include y.h -g -o out -save-temps -mllvm -inline-all -cl-nv-arch sm_70 -I";
    assert_eq!(changes(idle), [false; 8]);
    assert_eq!(changes("-Xclang -DX -imacros m.h @more -fnew-thing -Wp,-DX"), [true; 5]);
}
