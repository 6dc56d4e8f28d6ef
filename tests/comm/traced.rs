//! What the tracing transport logs.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use fcoll::comm::{Traced, conformance};
use fcoll::{Communicator, threads};
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Subscriber for Log {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| fields.push(format!("{field}={value:?}")));
        self.0.lock().unwrap().push(fields.join(" "));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// One test, because a second thread that met these call sites first could cache them as disabled.
#[test]
fn logs_each_operation_and_conforms() {
    let log = Arc::new(Log::default());
    tracing::subscriber::with_default(Arc::clone(&log), || {
        let comms: Vec<_> = threads::transports(2).into_iter().map(Traced).map(Communicator::new).collect();
        comms[0].send(1, 9, comms[0].lend(5).unwrap()).unwrap();
        assert_eq!(comms[1].receive(None, 9).unwrap().len(), 5);
    });
    let wanted = [
        "message=lend rank=0 bytes=5",
        "message=send rank=0 to=1 context=0 channel=9 bytes=5",
        "message=receive rank=1 from=0 context=0 channel=9 bytes=5",
    ];
    assert_eq!(log.0.lock().unwrap()[..3], wanted);

    let pairs = threads::transports(3).into_iter().zip(threads::transports(3));
    let supplies: Vec<_> = pairs.map(|(first, second)| Mutex::new(vec![Traced(first), Traced(second)])).collect();
    threads::run(3, |comm| conformance::check(|| Ok(supplies[comm.rank()].lock().unwrap().remove(0)))).unwrap();
}
