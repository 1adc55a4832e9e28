//! `undefined-arithmetic`.

use cltape_analyzer::kernel_rules::UNDEFINED_ARITHMETIC;
use cltape_analyzer::{Finding, Severity};
use cltape_model::Scalar;
use cltape_source::syntax::{Kind, NodeId, Shape, Type};

use super::Logged;
use crate::rewrite::Rewriter;

/// With its function in `arithmetic.cl`.
type Operator = (&'static str, &'static str);

const OPERATORS: [Operator; 5] =
    [("+", "add"), ("-", "subtract"), ("*", "multiply"), ("/", "divide"), ("%", "remainder")];

/// Deeper operations are left alone, well before a compiler's limit on parentheses.
const MOST_NESTED: usize = 48;

fn can_overflow(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Number(Scalar::Signed(4 | 8), 1))
}

fn is_integer(ty: &Type) -> bool {
    matches!(ty.shape, Shape::Number(Scalar::Signed(_) | Scalar::Unsigned(_), _))
}

impl Rewriter<'_> {
    /// The operator and its function, where it needs a check with this right operand.
    fn checked(&self, operator: &str, right: Option<NodeId>) -> Option<Operator> {
        let is_safe_divisor =
            |it: NodeId| matches!(self.syntax[it].kind, Kind::Constant(Some(value)) if value > 0);
        let is_safe = matches!(operator, "/" | "%") && right.is_some_and(is_safe_divisor);
        let applies = self.checks.arithmetic
            && self.frame.nesting < MOST_NESTED
            && right.is_none_or(|it| is_integer(self.syntax.type_of(it)));
        OPERATORS.into_iter().find(|(own, _)| *own == operator && applies && !is_safe)
    }

    /// The call that checks a signed operation.
    fn operation(&mut self, node: NodeId, (sign, function): Operator, a: &str, b: &str) -> String {
        let ty = &self.syntax.type_of(node).name;
        format!(" cltape_{function}_{ty}(cltape, {}, {a}, {b})", self.site(node, sign, ty))
    }

    fn divisor(
        &mut self,
        node: NodeId,
        (operator, divisor): (&'static str, NodeId),
        text: &str,
    ) -> String {
        let ty = self.syntax.type_of(divisor);
        let test = if matches!(ty.shape, Shape::Number(_, 1)) { "" } else { "any" };
        format!(
            "CLTAPE_DIVISOR({}, {}, {test}, ({text}))",
            self.site(node, operator, &ty.name),
            ty.name
        )
    }

    /// `None` for an expression that is no operation with a check.
    pub fn check_operation(&mut self, node: NodeId) -> Option<String> {
        let (syntax, ty) = (self.syntax, self.syntax.type_of(node));
        let (operator, left, right) = match (&syntax[node].kind, &syntax[node].children[..]) {
            (Kind::Binary(operator), &[left, right]) => (operator, Some(left), right),
            (Kind::Prefix(operator), &[right]) if operator == "-" => (operator, None, right),
            _ => return None,
        };
        let checked @ (operator, _) = self.checked(operator, Some(right))?;
        let divides = is_integer(ty) && matches!(operator, "/" | "%");
        if !can_overflow(ty) && !divides {
            return None;
        }
        self.frame.nesting += 1;
        let (a, b) = (left.map_or("0".into(), |left| self.emit(left)), self.emit(right));
        self.frame.nesting -= 1;
        Some(match can_overflow(ty) {
            true => self.operation(node, checked, &a, &b),
            false => format!("{a} {operator} {}", self.divisor(node, (operator, right), &b)),
        })
    }

    /// An increment or a decrement of a signed variable.
    fn step(&mut self, node: NodeId, name: &str) -> Option<String> {
        let (kind, ty) = (&self.syntax[node].kind, &self.syntax.type_of(node).name);
        let (Kind::Prefix(step) | Kind::Postfix(step)) = kind else { return None };
        let checked = self.checked(&step[..1], None)?;
        let change = format!("{name} ={}", self.operation(node, checked, name, "1"));
        Some(match kind {
            Kind::Prefix(_) => format!("({change})"),
            _ => format!("({{ {ty} cltape_old = {name}; {change}; cltape_old; }})"),
        })
    }

    /// A compound assignment, an increment or a decrement of `target`, which needs no other check.
    pub fn update(&mut self, node: NodeId, target: &str, operand: Option<String>) -> String {
        let (syntax, ty) = (self.syntax, self.syntax.type_of(node));
        let is_name = target.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let (Kind::Assignment(operator), Some(text)) = (&syntax[node].kind, operand) else {
            let checked = (is_name && can_overflow(ty)).then(|| self.step(node, target)).flatten();
            return checked.unwrap_or_else(|| self.splice(node, |_, _| target.to_owned()));
        };
        let right = syntax[node].children[1];
        let stays_signed = match syntax.type_of(right) {
            Type { shape: Shape::Number(Scalar::Signed(_), _), size, .. } => *size <= ty.size,
            unsigned => unsigned.size < ty.size,
        };
        // Its value would be read before a call that changes it.
        let has_call = self.has_call(right);
        match self.checked(operator, Some(right)).filter(|_| is_integer(ty)) {
            Some(checked) if can_overflow(ty) && stays_signed && is_name && !has_call => {
                format!("{target} ={}", self.operation(node, checked, target, &text))
            }
            Some((operator @ ("/" | "%"), _)) => {
                format!("{target} {operator}= {}", self.divisor(node, (operator, right), &text))
            }
            _ => format!("{target} {operator}= {text}"),
        }
    }
}

pub fn describe(&Logged { record, site, kernel, .. }: &Logged<'_>) -> Finding {
    let ([a, b, _], operator, ty) = (record.values.map(|it| it as i64), site.action, &site.subject);
    let (what, label, help) = match (operator, b) {
        ("/" | "%", 0) => {
            ("divides an integer by zero".into(), "the divisor is 0", "test the divisor first")
        }
        _ => (
            format!("computes {a} {operator} {b}, which does not fit in `{ty}`"),
            "overflows",
            "compute in a wider type, or in an unsigned one if it is meant to wrap around",
        ),
    };
    Finding::new(&UNDEFINED_ARITHMETIC, Severity::Warning, format!("kernel `{kernel}` {what}"))
        .with_source(site.quote(label))
        .with_help(help)
}
