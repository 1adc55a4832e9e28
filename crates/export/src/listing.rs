//! Prints `main.c`.

use cltape_format::notes::{DeviceName, Reference};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::code::{HOLE, Hole, string};
use crate::data_files::DataFiles;
use crate::files::Files;
use crate::loops::{ScriptNode, Topic};
use crate::runtime::Runtime;
use crate::series::Sequence;
use crate::translate::{MainFile, Routine};
use crate::variables::{Declaration, Families};
use crate::wrapping::{wrap, wrap_with};

/// Compilers slow down on longer functions.
const FUNCTION_LENGTH: usize = 500;

const OPENING: &str = "\
// Makes the OpenCL calls of a recorded run, in their order. README.md says what goes wrong.
";

pub fn print(program: &MainFile, files: &Files<'_>, reference: Option<&Reference>) -> String {
    let (families, data) = (&program.families, &files.data);
    let mut printer = Printer { families, data, tables: IndexSet::new(), text: String::new() };
    let names: Vec<_> = match program.routines.len() {
        1 => vec!["run".to_owned()],
        count => (1..=count).map(|number| format!("process_{number}")).collect(),
    };
    for (routine, name) in program.routines.iter().zip(&names) {
        printer.routine(routine, name);
    }

    let mut head = format!("{OPENING}\n");
    for module in &program.modules {
        head += &format!("#include \"runtime/{}.h\"\n", module.name());
    }
    head += "\nstatic const struct recorded_device recorded[] = {\n";
    for device in program.devices.values() {
        head += &wrap(1, &(recorded_device(&DeviceName::of(device), device.index) + ","));
    }
    head += "};\n\n";
    if program.modules.contains(&Runtime::Edits) {
        head += "const struct kernel_file kernel_files[] = {\n";
        let files = files.editable.iter();
        head.extend(files.map(|(path, sum)| format!("    {{\"{path}\", {sum:#018x}u}},\n")));
        head += "    {NULL, 0},\n};\n\n";
    }
    head.extend(program.extensions.values().map(|declaration| wrap(0, declaration)));
    head += &declarations(families);

    for ((c_type, values), number) in printer.tables.iter().zip(1..) {
        head += &format!("\nstatic const {c_type} values_{number}[] = {{\n");
        head += &wrap_with(4, 4, &format!("{values},"));
        head += "};\n";
    }
    head + &printer.text + &main(program, &names, reference)
}

fn recorded_device(DeviceName { name, platform, driver }: &DeviceName, index: u32) -> String {
    let [name, platform, driver] = [name, platform, driver].map(|text| string(text.as_bytes()));
    format!("{{{name}, {platform}, {driver}, {index}}}")
}

/// One for each type, in the order in which the types first come.
fn declarations(families: &Families) -> String {
    let mut by_type = IndexMap::<&str, Vec<String>>::new();
    for Declaration { name, c_type, len, .. } in families.declarations() {
        let (base, star) = c_type.strip_suffix(" *").map_or((*c_type, ""), |base| (base, "*"));
        let extent = if *len > 1 { format!("[{len}]") } else { String::new() };
        by_type.entry(base).or_default().push(format!("{star}{name}{extent}"));
    }
    let lines = by_type.iter().map(|(base, names)| format!("static {base} {};", names.join(", ")));
    lines.map(|line| wrap(0, &line)).collect()
}

fn main(program: &MainFile, names: &[String], reference: Option<&Reference>) -> String {
    let mut text = "\nint main(int argc, char **argv)\n{\n".to_owned();
    if names.len() > 1 {
        text += "    static const struct process processes[] = {\n";
        for (routine, name) in program.routines.iter().zip(names) {
            text += &format!("        {{{name}, {}}},\n", routine.first_step);
        }
        text += "    };\n";
    }
    text += "    read_arguments(argc, argv);\n";
    if let Some(Reference { device, .. }) = reference {
        let fields = recorded_device(device, 0);
        text += &wrap(1, &format!("static const struct recorded_device reference = {fields};"));
        text += "    reference_device = &reference;\n";
    }
    text.extend(program.first_iterated.map(|number| format!("    first_iterated = {number};\n")));
    if let count @ 2.. = names.len() {
        text += &format!("    void (*run)(void) = start_processes(processes, {count})->run;\n");
    }
    text += "    run();\n";
    if program.modules.contains(&Runtime::Compare) {
        text += "    judge_read_backs(run);\n";
    }
    for caveat in &program.caveats {
        text += &wrap(1, &format!("add_caveat({});", string(caveat.as_bytes())));
    }
    if let Some(reason) = &program.departure {
        text += "    if (!bug_has_shown)\n";
        text += &wrap(2, &format!("give_up(\"incomplete: %s\", {});", string(reason.as_bytes())));
    }
    let ending = if program.leaves_commands { "quit(verdict());" } else { "return verdict();" };
    format!("{text}    {ending}\n}}\n")
}

struct Printer<'a> {
    families: &'a Families,
    data: &'a DataFiles<'a>,
    /// The type and the contents of each.
    tables: IndexSet<(&'static str, String)>,
    text: String,
}

impl Printer<'_> {
    fn routine(&mut self, routine: &Routine, name: &str) {
        let mut length = 0;
        let parts = routine.nodes.split_inclusive(|node| {
            length += node.length();
            let is_full = length >= FUNCTION_LENGTH;
            length *= usize::from(!is_full);
            is_full
        });
        let parts: Vec<_> = parts.collect();
        for (part, number) in parts.iter().zip(1..).filter(|_| parts.len() > 1) {
            self.text += &format!("\nstatic void {name}_part_{number}(void)\n{{\n");
            self.block(part, &[]);
            self.text += "}\n";
        }
        self.text += &format!("\nstatic void {name}(void)\n{{\n");
        let start = self.text.len();
        for &(family, count) in &routine.used {
            let Declaration { name, len, room: Some(room), .. } = self.families.get(family) else {
                continue;
            };
            let memory = format!("host_memory({})", spell(&Hole::Size, *room));
            self.text += &match (len, count) {
                (1, _) => format!("    {name} = {memory};\n"),
                (_, 1) => format!("    {name}[0] = {memory};\n"),
                _ => {
                    format!("    {}\n        {name}[i] = {memory};\n", loop_head(0, count as usize))
                }
            };
        }
        if self.text.len() > start {
            self.text += "\n";
        }
        match parts[..] {
            [whole] => self.block(whole, &[]),
            _ => self.text.extend((1..=parts.len()).map(|n| format!("    {name}_part_{n}();\n"))),
        }
        self.text += "}\n";
    }

    /// `counts` has the rounds of the loops around it.
    fn block(&mut self, nodes: &[ScriptNode], counts: &[usize]) {
        let (depth, mut before) = (counts.len() + 1, None);
        for (index, node) in nodes.iter().enumerate() {
            let topic = match node {
                ScriptNode::Statement(shape, _) => match shape.0 {
                    Topic::Sequel if before.is_some() => before,
                    Topic::Argument => Some(Topic::Launch),
                    topic => Some(topic),
                },
                ScriptNode::Loop(..) => None,
            };
            if index > 0 && (topic.is_none() || topic != before) {
                self.text += "\n";
            }
            before = topic;
            match node {
                ScriptNode::Statement(shape, series) => {
                    let mut pieces = shape.1.text.split(HOLE);
                    let mut text = pieces.next().unwrap_or_default().to_owned();
                    for ((hole, series), piece) in shape.1.holes.iter().zip(series).zip(pieces) {
                        text = text + &self.hole(hole, series, counts) + piece;
                    }
                    self.text.extend(text.lines().map(|line| wrap(depth, line)));
                }
                ScriptNode::Loop(count, body) => {
                    self.text += &wrap(depth, &(loop_head(counts.len(), *count) + " {"));
                    self.block(body, &[counts, &[*count]].concat());
                    self.text += &wrap(depth, "}");
                }
            }
        }
    }

    fn hole(&mut self, hole: &Hole, series: &Sequence, counts: &[usize]) -> String {
        let value = match series {
            Sequence::Constant(value) => spell(hole, *value),
            Sequence::Linear(start, steps) => linear(hole, *start, steps),
            Sequence::Real(start, steps) => {
                let terms = steps.iter().enumerate().filter(|(_, step)| **step != 0.0);
                let terms = terms.map(|(level, &step)| match step {
                    1.0 => counter(level),
                    _ => format!("{step:?} * {}", counter(level)),
                });
                let start = Some(format!("{start:?}")).filter(|start| start != "0.0");
                start.into_iter().chain(terms).join(" + ").replace("+ -", "- ")
            }
            Sequence::Table { cycles, values } => self.table(hole, cycles, values, counts),
        };
        match (hole, series) {
            (Hole::Variable(family), _) => match self.families.get(*family) {
                Declaration { name, len: 1, .. } => name.clone(),
                Declaration { name, .. } => format!("{name}[{value}]"),
            },
            (Hole::File(stem), _) => match (self.data.joined_name(stem), series) {
                (Some(name), _) => format!("load_part(\"{name}\", {value})"),
                (None, Sequence::Constant(_)) => format!("load(\"data/{stem}-{value}.bin\")"),
                (None, _) => format!("load(\"data/{stem}-%zu.bin\", {value})"),
            },
            (Hole::Offset, Sequence::Constant(0)) => String::new(),
            (Hole::Offset, _) => format!(" + {value}").replace("+ -", "- "),
            _ => value,
        }
    }

    fn table(&mut self, hole: &Hole, cycles: &[usize], values: &[u64], counts: &[usize]) -> String {
        let mut terms = Vec::new();
        for (level, &cycle) in cycles.iter().enumerate().filter(|(_, cycle)| **cycle > 1) {
            let mut term = counter(level);
            if cycle < counts[level] {
                term += &format!(" % {cycle}");
            }
            if let stride @ 2.. = cycles[level + 1..].iter().product::<usize>() {
                term += &format!(" * {stride}");
            }
            terms.push(term);
        }
        let index = terms.join(" + ");
        let c_type = match hole {
            Hole::Float => "cl_float",
            Hole::Double => "cl_double",
            _ if values.iter().zip(0..).all(|(&value, place)| value == place) => return index,
            _ if values == [1, 0] => return format!("1 - {index}"),
            Hole::Signed | Hole::Offset => "cl_long",
            Hole::Unsigned | Hole::Hex => "cl_ulong",
            Hole::Size | Hole::Variable(_) | Hole::File(_) => "size_t",
        };
        let values = values.iter().map(|&value| spell(hole, value)).join(", ");
        let (place, _) = self.tables.insert_full((c_type, values));
        format!("values_{}[{index}]", place + 1)
    }
}

fn counter(level: usize) -> String {
    ["i", "j", "k"].get(level).map_or_else(|| format!("i{}", level + 1), |&name| name.to_owned())
}

fn loop_head(level: usize, count: usize) -> String {
    let counter = counter(level);
    format!("for (size_t {counter} = 0; {counter} < {count}; {counter}++)")
}

fn linear(hole: &Hole, start: u64, steps: &[u64]) -> String {
    let mut sum = if start == 0 { String::new() } else { spell(hole, start) };
    for (level, &step) in steps.iter().enumerate().filter(|(_, step)| **step != 0) {
        sum += match (step as i64 > 0, sum.is_empty()) {
            (true, true) => "",
            (true, false) => " + ",
            (false, true) => "0 - ",
            (false, false) => " - ",
        };
        if let factor @ 2.. = (step as i64).unsigned_abs() {
            sum += &(spell(&Hole::Size, factor) + " * ");
        }
        sum += &counter(level);
    }
    sum
}

fn spell(hole: &Hole, value: u64) -> String {
    const MIB: u64 = 1 << 20;
    let real = |text: String, suffix| match text.strip_suffix("inf") {
        Some(sign) => format!("{sign}INFINITY"),
        None => text + suffix,
    };
    match hole {
        Hole::Float => real(format!("{:?}", f32::from_bits(value as u32)), "f"),
        Hole::Double => real(format!("{:?}", f64::from_bits(value)), ""),
        Hole::Signed | Hole::Offset if value as i64 == i64::MIN => "INT64_MIN".to_owned(),
        Hole::Signed | Hole::Offset => (value as i64).to_string(),
        Hole::Hex if value >= 1 << 24 => format!("{value:#x}"),
        _ if i64::try_from(value).is_err() => format!("{value:#x}"),
        Hole::Size if value >= MIB && value.is_multiple_of(MIB) => format!("{} * MiB", value / MIB),
        _ => value.to_string(),
    }
}
