//! Arguments by name.

use cltape_format::api::{Arg, Function};
use cltape_format::{Args, Value};

/// A call whose other arguments are null.
pub struct Call(Function, Vec<Value>);

impl Call {
    pub fn new(function: Function, named: impl IntoIterator<Item = (Arg, Value)>) -> Self {
        let mut values = vec![Value::Null; function.spec().params.len()];
        for (arg, value) in named {
            values[function.position(arg).expect("one of its parameters")] = value;
        }
        Self(function, values)
    }

    pub fn args(&self) -> Args<'_> {
        Args { function: self.0, values: &self.1 }
    }
}
