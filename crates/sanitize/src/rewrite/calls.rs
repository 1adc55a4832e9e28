//! Calls of the program's functions, and of the built-in ones that touch memory.

use cltape_source::syntax::{Kind, NodeId, Shape, Space, WITH_OUTPUT};

use super::Rewriter;
use super::access::Place;
use crate::checks::{ATOMIC, READS, WRITES, space_flag};

/// They take a pointer, and touch nothing that is checked.
const HARMLESS: [&str; 7] =
    ["printf", "prefetch", "wait_group_events", "get_fence", "to_global", "to_local", "to_private"];

impl Rewriter<'_> {
    /// The rewritten function that a node calls.
    pub fn callee(&self, node: NodeId) -> Option<usize> {
        match self.syntax[node].kind {
            Kind::Call { function, .. } => function.filter(|&it| self.takes_context(it)),
            _ => None,
        }
    }

    /// Whether an expression calls a rewritten function.
    pub fn has_call(&self, expression: NodeId) -> bool {
        self.syntax.descendants(expression).any(|it| self.callee(it).is_some())
    }

    pub(super) fn call(&mut self, node: NodeId) -> String {
        let syntax = self.syntax;
        let mut hooks = String::new();
        let text = match (self.callee(node), &syntax[node].kind) {
            (Some(function), _) => {
                self.frame.callees.push(function);
                if self.is_pointer(node) {
                    hooks = format!("{} = cltape->returned;", self.hoist_companion(node));
                }
                self.call_text(node, function, Self::emit, Self::origin)
            }
            (None, Kind::Call { name, .. }) => {
                self.built_in(node, name).unwrap_or_else(|| self.splice(node, Self::emit))
            }
            _ => String::new(),
        };
        let (before, after) = self.add_controls(node);
        self.around(node, &before, text, &(hooks + &after))
    }

    /// Adds statements around a call, whose result is `cltape_value` to those after it.
    fn around(&mut self, node: NodeId, before: &str, call: String, after: &str) -> String {
        match self.syntax.type_of(node).name == "void" {
            _ if before.is_empty() && after.is_empty() => call,
            true => format!("({{ {before} {call}; {after} (void)0; }})"),
            false => {
                let plain = self.plain(node);
                format!(
                    "({{ {before} CLTAPE_TYPE(({plain})) cltape_value = {call}; {after} \
                     cltape_value; }})"
                )
            }
        }
    }

    pub(super) fn call_text(
        &mut self,
        node: NodeId,
        function: usize,
        value: fn(&mut Self, NodeId) -> String,
        origin: fn(&mut Self, NodeId) -> String,
    ) -> String {
        let (function, given) = (&self.syntax.functions[function], &self.syntax[node].children);
        let mut arguments: Vec<_> = given.iter().map(|&it| value(self, it)).collect();
        arguments.push("cltape".into());
        for (&param, &argument) in function.params.iter().zip(given) {
            if self.is_pointer(param) {
                arguments.push(origin(self, argument));
            }
        }
        let prefix = if function.is_kernel { "cltape_called_" } else { "" };
        format!("{prefix}{}({})", function.name, arguments.join(", "))
    }

    /// `None` where only its arguments need checks.
    fn built_in(&mut self, node: NodeId, name: &str) -> Option<String> {
        let syntax = self.syntax;
        let arguments = &syntax[node].children[..];
        let traits = &mut self.frame.traits;
        traits.has_fences |= name.ends_with("fence") || name.ends_with("_explicit");
        traits.has_sub_group_barriers |= name == "sub_group_barrier";
        traits.communicates |=
            name.contains("group_") && !name.starts_with("get_") || name == "barrier";
        let pointer = arguments.iter().copied().find(|&it| syntax.pointee(it).is_some());
        match (pointer, arguments) {
            _ if name.starts_with("read_image") || name.starts_with("write_image") => {
                self.image(node, name)
            }
            _ if matches!(name, "barrier" | "work_group_barrier" | "wait_group_events") => {
                Some(self.barrier(node, name))
            }
            (None, _) => None,
            _ if HARMLESS.contains(&name.trim_start_matches('_')) => None,
            (_, &[index, pointer]) if name.starts_with("vload") => {
                self.vector(node, name, None, [index, pointer])
            }
            (_, &[data, index, pointer]) if name.starts_with("vstore") => {
                self.vector(node, name, Some(data), [index, pointer])
            }
            (_, &[to, from, count, ..])
                if name.starts_with("async_work_group") && arguments.len() <= 5 =>
            {
                self.copy(node, [to, from], count)
            }
            (_, &[pointer, expected, new]) if name.ends_with("_cmpxchg") => {
                self.frame.traits.has_atomics = true;
                self.exchange(node, name, [pointer, expected, new])
            }
            (Some(pointer), _) if name.contains("atomic_") || name.starts_with("atom_") => {
                self.frame.traits.has_atomics = true;
                let only = |words: &[&str]| words.iter().any(|word| name.contains(word));
                let mode = match () {
                    _ if only(&["_load"]) => READS,
                    _ if only(&["_store", "_init", "_clear", "c_xchg", "m_xchg", "c_exchange"]) => {
                        WRITES
                    }
                    _ => READS | WRITES,
                };
                self.through_pointer(node, pointer, mode | ATOMIC)
            }
            (Some(pointer), _) if WITH_OUTPUT.contains(&name) => {
                self.through_pointer(node, pointer, WRITES)
            }
            _ => {
                let site = self.site(node, "call", name);
                self.frame.traits.unchecked.get_or_insert(site);
                None
            }
        }
    }

    /// `size` bytes that lie `shift` elements after a pointer.
    fn pointed(&mut self, pointer: NodeId, shift: &str, size: [u64; 2]) -> Option<Place> {
        let (text, plain) = (self.emit(pointer), self.plain(pointer));
        let texts = [format!("(({text}) + {shift})"), format!("(({plain}) + 0)")];
        Some(Place::new(texts, self.origin(pointer), self.syntax.pointee(pointer)?.space, size))
    }

    /// `vloadn`, `vstoren`, and their forms for `half`.
    fn vector(
        &mut self,
        node: NodeId,
        name: &str,
        data: Option<NodeId>,
        [index, pointer]: [NodeId; 2],
    ) -> Option<String> {
        let syntax = self.syntax;
        let element = syntax.pointee(pointer)?;
        let count =
            name.chars().filter(char::is_ascii_digit).collect::<String>().parse().unwrap_or(1_u64);
        let is_aligned = name.contains("a_half");
        let stride = if is_aligned { count.next_power_of_two() } else { count };
        let size = [count, if is_aligned { stride } else { 1 }].map(|it| it * element.size);
        let shift = format!("(size_t)({}) * {stride}", self.emit(index));
        let place = self.pointed(pointer, &shift, size)?;
        let subject =
            if count > 1 { format!("{}{count}", element.name) } else { element.name.clone() };
        let begin =
            self.begin_access(node, &place, &subject, if data.is_some() { WRITES } else { READS });
        let Some(data) = data else {
            let seen = self.see_load(syntax.type_of(node), place.space);
            return Some(format!(
                "({{ {begin} CLTAPE_LOAD({name}(0, cltape_pointer)); {seen} cltape_value; }})"
            ));
        };
        let value = self.bind("cltape_value", data, data);
        let seen = self.see_store(syntax.type_of(data), place.space, Some(data));
        Some(format!(
            "({{ {value} {begin} CLTAPE_STORE({name}(cltape_value, 0, cltape_pointer)) {seen} \
             (void)0; }})"
        ))
    }

    /// A function that accesses one element.
    fn through_pointer(&mut self, node: NodeId, pointer: NodeId, mode: u32) -> Option<String> {
        let (element, result) = (self.syntax.pointee(pointer)?, self.syntax.type_of(node));
        let place = self.pointed(pointer, "0", [element.size, element.alignment])?;
        let begin = self.begin_access(node, &place, &element.name, mode);
        let call =
            self.splice(
                node,
                |this, it| if it == pointer { "cltape_pointer".into() } else { this.emit(it) },
            );
        let note = match mode & WRITES {
            0 => "cltape_note_read(cltape, cltape_at)".to_owned(),
            _ => format!("cltape_note_write(cltape, cltape_at, {})", mode & READS != 0),
        };
        // The rewritten arguments may declare variables, so the type comes from the plain call.
        let zero = if result.name == "void" {
            "(void)0".into()
        } else {
            format!("(CLTAPE_TYPE(({})))0", self.plain(node))
        };
        Some(format!("({{ {begin} {note}; cltape_at.is_sound ? {call} : {zero}; }})"))
    }

    /// `atomic_cmpxchg`, which writes only where it finds the expected value.
    fn exchange(
        &mut self,
        node: NodeId,
        name: &str,
        [pointer, expected, new]: [NodeId; 3],
    ) -> Option<String> {
        let element = self.syntax.pointee(pointer)?;
        let (place, ty) =
            (self.pointed(pointer, "0", [element.size, element.alignment])?, &element.name);
        let begin = self.begin_access(node, &place, ty, READS | WRITES | ATOMIC);
        let (expected, new) = (self.emit(expected), self.emit(new));
        Some(format!("({{ {begin} CLTAPE_EXCHANGE({name}, {ty}, ({expected}), ({new})); }})"))
    }

    /// An asynchronous copy. A faulty one copies nothing.
    fn copy(&mut self, node: NodeId, ends: [NodeId; 2], count: NodeId) -> Option<String> {
        let syntax = self.syntax;
        let stride = Some(syntax[node].children[..].get(3).copied()?)
            .filter(|_| syntax[node].children.len() == 5);
        let mut text =
            format!("size_t cltape_count = ({}); bool cltape_fits = true; ", self.emit(count));
        text += &format!(
            "size_t cltape_stride = ({}); ",
            stride.map_or("1".into(), |it| self.emit(it))
        );
        let mut compared = "cltape_count, cltape_stride".to_owned();
        for (end, mode) in ends.into_iter().zip([WRITES, READS]) {
            let (element, name) = (syntax.pointee(end)?, format!("cltape_end{}", end.number()));
            let (value, origin) = (self.bind(&name, end, end), self.origin(end));
            let site = self.site(node, if mode == READS { "read" } else { "write" }, "");
            let (mode, space, size) =
                (mode | space_flag(element.space), element.space, element.size);
            let stride = if element.space == Space::Local { "1" } else { "cltape_stride" };
            self.frame.traits.granules |= size;
            compared += &format!(", CLTAPE_ADDRESS_{space}({name})");
            text += &format!(
                "{value} cltape_fits &= cltape_check_copy(cltape, {site}, {mode}, {origin}, \
                 CLTAPE_ADDRESS_{space}({name}), {size}, cltape_count, {stride}); "
            );
        }
        let call = self.splice(node, |this, it| match () {
            _ if ends.contains(&it) => format!("cltape_end{}", it.number()),
            _ if it == count => "cltape_fits ? cltape_count : 0".into(),
            _ if Some(it) == stride => "cltape_stride".into(),
            _ => this.emit(it),
        });
        Some(format!("({{ {text} {} {call}; }})", self.compare_copy(node, &compared)))
    }

    /// A sampler decides itself what lies outside an image.
    fn image(&mut self, node: NodeId, name: &str) -> Option<String> {
        let syntax = self.syntax;
        let (image, at, data) = match syntax[node].children[..] {
            [image, at] => (image, at, None),
            [image, at, data] if name.starts_with("write") => (image, at, Some(data)),
            _ => {
                let (call, seen) = (
                    self.splice(node, Self::emit),
                    self.see_load(syntax.type_of(node), Space::Global),
                );
                return Some(self.around(node, "", call, &seen));
            }
        };
        let (text, kind) = (syntax.text_of(image), syntax.type_of(image));
        let sizes: &[_] = match kind.name.trim_end_matches("_t").replace("_depth", "").as_str() {
            _ if kind.shape != Shape::Image => return None,
            "image1d" | "image1d_buffer" => &["width"],
            "image1d_array" => &["width", "array_size"],
            "image2d" => &["width", "height"],
            "image2d_array" => &["width", "height", "array_size"],
            "image3d" => &["width", "height", "depth"],
            _ => return None,
        };
        let mut operands = ["0", "0", "0", "1", "1", "1"].map(String::from);
        for (axis, size) in sizes.iter().enumerate() {
            operands[axis] = if sizes.len() == 1 {
                "cltape_pixel".into()
            } else {
                format!("cltape_pixel.s{axis}")
            };
            operands[3 + axis] = format!("get_image_{size}({text})");
        }
        let site = self.site(node, if data.is_some() { "write" } else { "read" }, text);
        let pixel = format!(
            "{} cltape_pixel = ({});",
            ["int", "int2", "int4"][sizes.len() - 1],
            self.emit(at)
        );
        let is_inside = format!("cltape_is_in_image(cltape, {site}, {})", operands.join(", "));
        let Some(data) = data else {
            let (result, seen) =
                (&syntax.type_of(node).name, self.see_load(syntax.type_of(node), Space::Global));
            let value = format!("{is_inside} ? {name}({text}, cltape_pixel) : ({result})0");
            return Some(format!(
                "({{ {pixel} {result} cltape_value = {value}; {seen} cltape_value; }})"
            ));
        };
        let (value, seen) = (self.bind("cltape_value", data, data), self.see_pixel(data, site));
        Some(format!(
            "({{ {pixel} {value} if ({is_inside}) {name}({text}, cltape_pixel, cltape_value); \
             {seen} (void)0; }})"
        ))
    }
}
