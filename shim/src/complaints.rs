//! The few lines that the shim has to say.
//!
//! `record` prints them where there is one, since it hears all processes and can say each thing
//! once, and since the program's own stderr may be anything by now.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use cltape_settings::{LOSS, REMARK};

use crate::{settings, sys};

pub fn complain(message: impl Display) {
    say(REMARK, message);
}

/// Says why this process runs on unrecorded. Its forked children need not repeat that.
pub fn report_loss(message: impl Display) {
    static IS_SAID: AtomicBool = AtomicBool::new(false);
    if !IS_SAID.swap(true, Ordering::Relaxed) {
        say(LOSS, message);
    }
}

fn say(kind: u32, message: impl Display) {
    let (monitor, text) = (settings::get().exit_monitor.as_deref(), message.to_string());
    if !monitor.is_some_and(|name| sys::MonitorLink::tell(name, kind, &text)) {
        sys::write_to_stderr(&format!("cltape: {text}\n"));
    }
}
