mod common;

use cltape_model::{Element, Field, Scalar};
use cltape_source::{Compiler, Error, KernelFootprint, Target, Unit};

fn unit(source: &str, options: &str) -> Unit {
    Unit { source: source.into(), options: options.into(), ..Unit::default() }
}

fn footprints(units: &[Unit], target: &Target) -> Result<Vec<KernelFootprint>, Error> {
    Compiler::new(vec![common::child().into(), "footprints".into()]).footprints(units, target)
}

fn kernels(source: &str, options: &str) -> Vec<KernelFootprint> {
    footprints(&[unit(source, options)], &Target::default()).unwrap()
}

/// Each kernel's size, which must be whole.
#[track_caller]
fn sizes(kernels: &[KernelFootprint]) -> Vec<u64> {
    for kernel in kernels {
        assert_eq!(kernel.unknowns, []);
        assert_eq!(kernel.private_bytes, kernel.variables.iter().map(|v| v.bytes).sum::<u64>());
    }
    kernels.iter().map(|kernel| kernel.private_bytes).collect()
}

fn unknowns(kernel: &KernelFootprint) -> Vec<String> {
    kernel.unknowns.iter().map(ToString::to_string).collect()
}

#[test]
fn a_variable_can_be_quoted() {
    let source = "typedef float real;\nvoid f(void) {\n  /* é */ real grid[N][2]; // big\r\n\
                  grid[0][0] = 1;\n}\nkernel void k() { uint i = get_global_id(0); if (i) f(); }";
    let [kernel] = &kernels(source, "-D N=8")[..] else { panic!() };
    assert_eq!((kernel.name.as_str(), kernel.location.line, kernel.private_bytes), ("k", 6, 68));
    let grid = &kernel.variables[0];
    assert_eq!([&grid.name, &grid.type_spelling, &grid.function], ["grid", "real[8][2]", "f"]);
    let at = &grid.location;
    assert_eq!((at.file.as_str(), at.line, at.column), ("<source>", 3, 17));
    assert_eq!(at.line_text, "  /* é */ real grid[N][2]; // big");
    assert_eq!(&at.line_text[at.span.clone()], "grid");
}

#[test]
fn types_are_sized_exactly() {
    let source = "typedef struct { char tag; float3 at[N]; } Path;
        void by_value(Path p) { p.tag = 0; }
        void by_pointer(float a[1000]) { a[0] = 0; }
        KERNEL padded() { Path p[2]; p[0].tag = 0; }
        KERNEL copied(global Path *p) { by_value(*p); }
        KERNEL argument(Path p, global char *out) { *out = p.tag; }
        KERNEL decayed() { by_pointer(0); }
        KERNEL nested() { padded(); }";
    let kernels = kernels(source, "-DN=(2*5) -DKERNEL=\"__kernel void\"");
    assert_eq!(sizes(&kernels), [352, 176, 176, 0, 352]);
}

#[test]
fn only_private_memory_that_is_used_counts() {
    let source = "constant int table[100] = {1}; global int state[100];
        void uncalled(void) { int a[100]; a[0] = 0; }
        kernel void k(global int *out) {
            local int tile[100]; constant int own[100] = {1}; static int kept[100];
            int unused[100], measured[100];
            local int *rows[10];
            rows[0] = tile;
            *out = table[0] + state[0] + own[0] + kept[0] + sizeof measured;
            if (DEBUG) uncalled();
            if (!DEBUG) {} else { int a[100]; a[0] = 0; }
        }";
    assert_eq!(sizes(&kernels(source, "-cl-std=CL2.0 -DDEBUG=0")), [80]);
}

#[test]
fn what_takes_turns_does_not_add_up() {
    let source = "#define USE(name, n) char name[n]; name[0] = 0
        void leaf(void) { USE(a, 1); }
        void big(void) { USE(a, 100); leaf(); }
        void small(void) { USE(a, 10); }
        kernel void calls() { USE(a, 1000); small(); big(); small(); }
        kernel void blocks(int n) { if (n) { USE(a, 50); small(); } else { USE(a, 55); } }
        kernel void loops() { for (int i = 0; i < 2; i++); for (int j = 0; j < 2; j++) big(); }";
    assert_eq!(sizes(&kernels(source, "")), [1101, 60, 105]);
}

#[test]
fn overloads_are_told_apart() {
    let source = "void __attribute__((overloadable)) f(local int *p) { int a[10]; a[0] = 0; }
        void __attribute__((overloadable)) f(global int *p) { int a[20]; a[0] = 0; }
        kernel void first(local int *p) { f(p); }
        kernel void second(global int *p) { f(p); }";
    assert_eq!(sizes(&kernels(source, "")), [40, 80]);
}

#[test]
fn barriers_are_found_in_helpers() {
    let source = "void wait(void) { barrier(CLK_LOCAL_MEM_FENCE); }
        kernel void with() { wait(); }
        kernel void without() { mem_fence(CLK_LOCAL_MEM_FENCE); }";
    let found: Vec<_> = kernels(source, "").iter().map(|kernel| kernel.has_barrier).collect();
    assert_eq!(found, [true, false]);
}

#[test]
fn the_device_decides_macros_and_pointers() {
    let source = "#ifdef cl_khr_fp64\ntypedef double real;\n#else\ntypedef float real;\n#endif
        kernel void precision() { real a = 0; a = sqrt(a); }
        kernel void width() { size_t a; a = 0; }
        kernel void device() { char a[__OPENCL_VERSION__]; a[0] = 0; }
        kernel void language() { char a[__OPENCL_C_VERSION__]; a[0] = 0; }";
    let on = |target, options| sizes(&footprints(&[unit(source, options)], &target).unwrap());
    let with = |list: &str| Target { extensions: Some(list.into()), ..Target::default() };
    assert_eq!(on(Target::default(), ""), [8, 8, 300, 120]);
    assert_eq!(on(with("cl_khr_icd  cl_khr_fp64"), "-cl-std=CL3.0"), [8, 8, 300, 300]);
    assert_eq!(on(with(""), "-cl-std=CL3.0"), [4, 8, 300, 300]);
    let old = Target { address_bits: 32, opencl_version: (1, 1), ..with("cl_khr_icd") };
    assert_eq!(on(old, ""), [4, 4, 110, 110]);
}

#[test]
fn linked_units_share_only_external_functions() {
    let mut main = unit(
        "#include \"lib/api.h\"
        static void own(void) { char a[1]; a[0] = 0; }
        kernel void k() { own(); shared(); }",
        "",
    );
    main.named_headers = vec![
        ("lib/api.h".into(), "#include \"more.h\"".into()),
        ("lib/more.h".into(), "void shared(void);".into()),
    ];
    let library = unit(
        "static void own(void) { char a[N]; a[0] = 0; barrier(0); } void shared(void) { own(); }",
        "-DN=500",
    );
    let linked = footprints(&[main.clone(), library], &Target::default()).unwrap();
    assert_eq!((sizes(&linked), linked[0].has_barrier), (vec![500], true));

    let alone = footprints(&[main], &Target::default()).unwrap();
    assert_eq!(unknowns(&alone[0]), ["lib/more.h:1: `shared` is called, but has no body"]);
}

#[test]
fn recursion_ends() {
    let source = "void b(void); void a(void) { int x; x = 0; b(); }
        void b(void) { int y; y = 0; a(); } kernel void k() { a(); }";
    let kernel = &kernels(source, "")[0];
    assert_eq!(kernel.private_bytes, 8);
    assert_eq!(unknowns(kernel), ["<source>:1: `a` is recursive, and counted once"]);
}

#[test]
fn a_type_with_errors_has_no_size() {
    let source = "typedef struct { vendor_t v; float f[100]; } Bad;
        typedef vendor_t Alias; struct Outer { Alias a[4]; }; enum { N = UNDEFINED };
        kernel void k() {
            Bad a; Alias b[9]; struct Outer c; char d[sizeof(Bad)]; char e[N + 1]; vendor_t f;
            Bad *pointer = 0; int good[10] = {UNDEFINED};
            a.f[0] = 0; b[0] = 0; c.a[0] = 0; d[0] = 0; e[0] = 0; pointer = 0; good[0] = 0;
        }";
    let kernel = &kernels(source, "")[0];
    assert_eq!(kernel.private_bytes, 48, "{kernel:#?}");
    let unknowns = unknowns(kernel);
    for name in ["a", "b", "c", "d", "e"] {
        let expected = format!("<source>:4: `{name}` has no size, as its type has errors");
        assert!(unknowns.contains(&expected), "{name} is not in {unknowns:#?}");
    }
    // `f` is not even taken for a declaration, so only its error can be reported.
    assert!(unknowns.iter().any(|why| why.starts_with("<source>:4") && why.contains("vendor_t")));
}

#[test]
fn an_error_in_one_body_leaves_other_kernels_whole() {
    let source = "kernel void odd() { int a[10]; a[0] = vendor_builtin(); }
        kernel void plain() { int a; a = 0; }";
    let kernels = kernels(source, "");
    assert_eq!(kernels[0].private_bytes, 40);
    assert!(unknowns(&kernels[0])[0].contains("vendor_builtin"));
    assert_eq!(sizes(&kernels[1..]), [4]);
}

#[test]
fn a_source_that_hides_all_kernels_is_an_error() {
    let result = footprints(&[unit("#include \"lost.h\"\nKERNEL(k)", "")], &Target::default());
    assert!(matches!(result, Err(Error::DoesNotCompile(why)) if why.contains("lost.h")));
}

#[test]
fn pointers_are_followed_through_typedefs_structs_and_vectors() {
    let source = "typedef REAL real;\n\
                  typedef struct { char kind; real at[2][2]; float3 speed; } particle;\n\
                  typedef union { int whole; float part; } either;\n\
                  kernel void k(global real *a, constant particle *b, global either *c, int n) {}";
    let [kernel] = &kernels(source, "-DREAL=float")[..] else { panic!() };
    let element = |size, fields: &[(u64, Scalar, u64)], names: &str| {
        let fields = fields.iter().map(|&(offset, scalar, count)| Field { offset, scalar, count });
        Some(Element {
            size,
            fields: fields.collect(),
            names: names.split_whitespace().map(String::from).collect(),
        })
    };
    let (float, byte) = (Scalar::Float(4), Scalar::Unsigned(1));
    let expected = [
        element(4, &[(0, float, 1)], ""),
        element(48, &[(0, Scalar::Signed(1), 1), (4, float, 4), (32, float, 3)], "kind at speed"),
        element(4, &[(0, byte, 4)], ""),
        None,
    ];
    assert_eq!(kernel.pointees, expected);
}

#[test]
fn reads_and_writes_are_followed_through_expressions_and_calls() {
    const HELPERS: &str = "typedef struct { int n[4]; global int *next; } S;
        #define X(v) v.x
        int get(global int *from) { return *from; }
        void put(int n, global int *to) { to[n] = 1; }
        global int *same(global int *p) { return p; }
        void elsewhere(global int *p);";
    let cases = [
        ("int", "", ""),
        ("int", "o[0] = sizeof(p[0]) + (p != 0) + !p;", ""),
        ("int", "o[p[0]] = -*(p + 1) + (p[2]);", "r"),
        ("int", "p += 4; p++; p = p + 1; o[0] = get(p) + vload4(0, p).x;", "r"),
        ("int", "global int *q = o[0] ? &p[1] : p; o[1] = *q;", "r"),
        ("int4", "o[0] = p[0].x + X(p[1]) + p->y;", "r"),
        ("S", "S s = p[0]; o[0] = p->n[1]; p->next[0] = 1;", "r"),
        ("int", "p[0] = 1;", "w"),
        ("int", "(*p)++;", "w"),
        ("int", "p[0] += 1;", "rw"),
        ("int", "((global char *)p)[1] = 1;", "w"),
        ("int", "global int *q; q = p + 1; *q = 1;", "w"),
        ("int", "put(p[0], p);", "rw"),
        ("int", "atomic_inc(p);", "w"),
        ("int", "vstore4((int4)0, 0, p);", "w"),
        ("int4", "p[0].wzyx = 1;", "w"),
        ("int4", "X(p[0]) = 1;", "w"),
        ("S", "p[1].n[2] = 1;", "w"),
        ("int", "*same(p) = 1;", "?"),
        ("int", "elsewhere(p);", "?"),
        ("int", "S s = {{0}, p}; s.next[0] = 1;", "?"),
        ("int", "*(global int *)(size_t)p = 1;", "?"),
        ("int", "global int *private *q = &p; **q = 1;", "?"),
        ("int", "global int *q = o; for (;;) { *q = 1; q = p; }", "?"),
        ("int", "p[0] = undeclared;", "?"),
    ];
    let source = cases.iter().enumerate().map(|(index, (element, body, _))| {
        format!("kernel void k{index}(global {element} *p, global int *o) {{ {body} }}\n")
    });
    let kernels = kernels(&format!("{HELPERS}\n{}", source.collect::<String>()), "");
    let found = kernels.iter().zip(cases).map(|(kernel, (element, body, _))| {
        let usage = kernel.usages[0];
        let letters = [(usage.reads, 'r'), (usage.writes, 'w'), (usage.is_open, '?')];
        (element, body, letters.iter().filter(|has| has.0).map(|has| has.1).collect::<String>())
    });
    let expected = cases.map(|(element, body, letters)| (element, body, letters.to_owned()));
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn declarations_promise_not_to_write() {
    let source = "kernel void k(global const int *a, constant int *b, image2d_t c,
                                global int *const d, write_only image2d_t e) {}";
    let usages = &kernels(source, "")[0].usages;
    let promises: Vec<_> = usages.iter().map(|usage| usage.is_const).collect();
    assert_eq!(promises, [true, true, true, false, false]);
    assert!(usages[4].writes);
}

#[test]
fn an_argument_steers_only_the_pointers_whose_index_it_reaches() {
    let source = "kernel void k(global int *a, global int *b, global int *c, global int *d,
                                global int *e, int n) {
        size_t i = get_global_id(0), j = i + n, k = i;
        k += n;
        if (i < n) a[2 * i + 1] = b[j] = c[k] = *(d + n) = e[a[i]] = n;
    }";
    let usages = &kernels(source, "")[0].usages;
    let steered: Vec<_> = usages[..5].iter().map(|usage| usage.is_steered).collect();
    assert_eq!(steered, [false, true, true, true, true]);
}
