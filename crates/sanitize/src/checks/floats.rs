//! `not-a-number`. A work-item logs a NaN that it stores without having loaded one. A plain replay
//! then shows whether the launch leaves it there.

use cltape_analyzer::kernel_rules::NOT_A_NUMBER;
use cltape_analyzer::{Finding, Severity};
use cltape_inspect::Replayer;
use cltape_inspect::show::{LaunchView, ShowOptions, show};
use cltape_model::{Element, Scalar};
use cltape_source::syntax::{Kind, NodeId, Shape, Space, Type};

use super::Logged;
use crate::rewrite::Rewriter;

impl Rewriter<'_> {
    /// An expression for the largest magnitude among the floating-point numbers in a value.
    fn magnitude(&self, value: &str, ty: &Type) -> Option<String> {
        let parts: Vec<_> = match &ty.shape {
            _ if !self.checks.floats => return None,
            Shape::Number(scalar @ Scalar::Float(_), 1) => {
                return Some(format!("CLTAPE_MAGNITUDE_{scalar}({value})"));
            }
            Shape::Number(scalar @ Scalar::Float(_), count) => (0..*count)
                .map(|at| format!("CLTAPE_MAGNITUDE_{scalar}({value}.s{at:x})"))
                .collect(),
            Shape::Record(floats) => floats
                .iter()
                .filter_map(|(path, ty)| {
                    self.magnitude(&format!("{value}{path}"), &self.syntax[*ty])
                })
                .collect(),
            _ => return None,
        };
        parts.into_iter().reduce(|a, b| format!("cltape_larger({a}, {b})"))
    }

    fn see_input(&self, value: &str, ty: &Type) -> String {
        self.magnitude(value, ty)
            .map(|it| format!("cltape_see_input(cltape, {it});"))
            .unwrap_or_default()
    }

    pub fn see_inputs(&self, parameters: &[NodeId]) -> String {
        parameters
            .iter()
            .map(|&it| self.see_input(self.syntax.name_of(it), self.syntax.type_of(it)))
            .collect()
    }

    /// The statement after a load into `cltape_value`.
    pub fn see_load(&self, ty: &Type, space: Space) -> String {
        if matches!(space, Space::Private | Space::Local) {
            String::new()
        } else {
            self.see_input("cltape_value", ty)
        }
    }

    /// The same after a store of it. `value` is the expression that gave it.
    pub fn see_store(&self, ty: &Type, space: Space, value: Option<NodeId>) -> String {
        let is_output = matches!(space, Space::Global | Space::Generic)
            && !value.is_some_and(|it| self.is_no_result(it));
        let magnitude = self.magnitude("cltape_value", ty).filter(|_| is_output);
        let see = |it| {
            format!(
                "if (cltape_at.is_sound) cltape_see_output(cltape, cltape_at.site, \
                 cltape_at.object.id, cltape_at.offset, {it});"
            )
        };
        magnitude.map(see).unwrap_or_default()
    }

    pub fn see_pixel(&self, color: NodeId, site: u32) -> String {
        let magnitude = self
            .magnitude("cltape_value", self.syntax.type_of(color))
            .filter(|_| !self.is_no_result(color));
        magnitude
            .map(|it| format!("cltape_see_output(cltape, {site}, 0, 0, {it});"))
            .unwrap_or_default()
    }

    /// Whether a value is an integer in a float's clothes, as `as_float` makes them.
    fn is_no_result(&self, value: NodeId) -> bool {
        let syntax = self.syntax;
        let is_cast = |node: NodeId| {
            matches!(syntax[node].kind, Kind::Other | Kind::Call { .. })
                && syntax.text_of(node).starts_with("as_")
        };
        let value = syntax.without_parentheses(value);
        is_cast(value)
            || (syntax[value].kind == Kind::Other && syntax.descendants(value).any(is_cast))
    }
}

/// `None` where the launch does not leave the NaN, or where its inputs had one that may have passed
/// between its work-items.
pub fn confirm(logged: &Logged<'_>, replayer: Replayer<'_>) -> Option<Finding> {
    let Logged { record, site, object, kernel, .. } = *logged;
    let (launch, argument) =
        (record.launch.into(), object.and_then(|it| it.parameter).map(|it| it.to_string()));
    // The buffer's own type says nothing where the kernel has cast the pointer.
    let is_cast = object
        .is_some_and(|it| it.element.0 != site.subject && Element::named(&it.element.0).is_some());
    let read_as = Element::named(site.subject.trim_end_matches(char::is_numeric))
        .filter(|_| is_cast)
        .map(|it| (it.to_string(), it));
    let look = |before, argument: Option<&str>| -> Option<LaunchView> {
        let read_as = read_as.as_ref().filter(|_| argument.is_some());
        let options = ShowOptions { launch: &launch, argument, before, elements: None, read_as };
        show(Replayer { is_edited: true, ..replayer }, &options)
            .ok()
            .filter(|view| view.missing.is_none())
    };
    if object.is_some() && argument.is_none() {
        return None;
    }
    // Other faults can keep a plain replay from getting there. The log stands then.
    let element = match (look(false, argument.as_deref()), object) {
        (None, _) => logged.element(),
        (Some(view), Some(object)) => {
            let offset = view.arguments.first()?.array.as_ref()?.first_nan(record.values[0])?;
            format!("`{}`", object.element_at(offset as i64))
        }
        (Some(view), None) => format!("`{}`", view.arguments.iter().rfind(|it| it.has_nan())?.name),
    };
    if logged.cited.traits.communicates
        && look(true, None).is_some_and(|view| view.arguments.iter().any(|it| it.has_nan()))
    {
        return None;
    }
    let message =
        format!("kernel `{kernel}` leaves a NaN in {element}, although its inputs had none");
    let name = object.map(|it| format!(" --arg {}", it.name)).unwrap_or_default();
    let help = format!(
        "look for 0/0, ∞ − ∞, 0 × ∞, or a root or logarithm of a negative number; `cltape \
         show TRACE --launch {}{name}` shows the data",
        record.launch
    );
    Some(
        Finding::new(&NOT_A_NUMBER, Severity::Warning, message)
            .with_source(site.quote("stores the NaN"))
            .with_help(help),
    )
}

/// Adds the store of an infinity that the NaN may have been made from.
pub fn mention_infinity(finding: &mut Finding, infinity: &Logged<'_>) {
    let Logged { record, site, kernel, .. } = *infinity;
    finding.note(format!(
        "the work-item had read an infinity; launch {} of `{kernel}` stored the first one, in {}",
        record.launch,
        infinity.element()
    ));
    finding.other_source = Some(site.quote("stored an infinity"));
}
