//! The public interface of rprof-marks 0.1.0. A later release may add to it, and change none of it.

use std::borrow::Cow;
use std::fmt::Debug;
use std::hash::Hash;
use std::pin::pin;
use std::task::{self, Poll, Waker};

use rprof_marks::flight::{self, Kind, Mark};
use rprof_marks::*;

/// These hold once they compile.
const _: () = {
    const fn is_plain<T: Copy + Debug + Eq + Send + Sync>() {}
    const fn has_default<T: Default>() {}
    const fn is_key<T: Hash>() {}
    const fn is_shared<T: Debug + Send + Sync>() {}
    const fn is_data<T: Clone + Eq>() {}
    const fn is_guard<T: Debug>() {}
    const fn is_value<T: PropertyValue + Copy + Sync + 'static>() {}
    const fn is_tag<T: Into<TagValue<'static>>>() {}
    is_plain::<(Flags, Link, TagValue, Kind)>();
    has_default::<(Flags, Link)>();
    is_key::<(Link, Kind)>();
    is_shared::<(AsyncSpan, Group, Property<u32>, Mark)>();
    is_data::<Mark>();
    is_guard::<(Span, Entered)>();
    macro_rules! each {
        ($check:ident: $($type:ty),*) => { $($check::<$type>();)* };
    }
    each!(is_value: bool, i32, u32, f32, i64, u64, f64);
    each!(is_tag: &str, &String, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

    // Names are anything that gives bytes.
    type Name = Vec<u8>;
    let _: [fn(Name); 6] = [begin, end_named, frame, instant, log, set_thread_name];
    let _: [fn(); 3] = [end, snapshot_properties, reset_frame_properties];
    let _: fn(Name, Flags) = begin_with;
    let _: fn(Name) -> Span = span;
    let _: fn(Name, Flags) -> Span = span_with;
    let _: fn(Name, TagValue<'static>) = tag;
    let _: fn(Name, Name, TagValue<'static>) = tagged_instant;
    let _: fn() -> Link = link_out;
    let _: fn(Link) = link_in;
    let _: fn(u64) -> Link = Link;
    let _: fn() -> bool = is_on;
    let _: fn(bool) = set_enabled;
    let _: fn(Cow<'static, str>) -> AsyncSpan = AsyncSpan::new;
    let _: fn(&AsyncSpan, Name, TagValue<'static>) = AsyncSpan::tag;
    let _: fn(&AsyncSpan) -> Entered<'_> = AsyncSpan::enter;
    let _: fn(TagValue) -> Result<&[u8], i64> = |it| match it {
        TagValue::Text(text) => Ok(text),
        TagValue::Integer(number) => Err(number),
    };
    let _: [fn() -> Vec<Mark>; 2] = [flight::read_thread, flight::read_all];
    let _: [fn(); 2] = [flight::reset_thread, flight::reset_all];
    type Numbers = ([u64; 2], [u32; 2], u8);
    let _: fn(Mark) -> Numbers = |it| ([it.time, it.number], [it.tid, it.generation], it.flags);
    let _: fn(Mark) -> (Kind, [Name; 2]) = |it| (it.kind, [it.name, it.text]);

    #[cfg(feature = "tracing")]
    {
        use tracing_subscriber::{Layer, Registry};
        const fn is_layer<T: Layer<Registry> + Copy + Debug>(_: fn() -> T) {}
        is_layer::<MarksLayer>(layer);
    }
    #[cfg(feature = "cuda")]
    {
        let _: unsafe fn(Name, cuda::Stream) -> cuda::CudaSpan = cuda::span;
        let _: cuda::Stream = std::ptr::null_mut::<std::ffi::c_void>();
        is_guard::<cuda::CudaSpan>();
    }
};

#[test]
fn flags_keep_their_numbers() {
    const ALL: Flags = Flags::from_bits(u32::MAX);
    let flags =
        [Flags::NONE, Flags::AGGREGATE, Flags::RECURSIVE, Flags::ROOT, Flags::SEND_ON_CLOSE];
    assert_eq!(flags.map(Flags::bits), [0, 1, 2, 4, 8]);
    assert_eq!((Flags::AGGREGATE | Flags::ROOT).bits(), const { Flags::from_bits(5).bits() });
    const { assert!(ALL.contains(Flags::SEND_ON_CLOSE) && !Flags::NONE.contains(ALL)) };
}

#[test]
fn each_kind_of_mark_is_read_back_with_its_number() {
    static SHOP: Group = Group::new("shop");
    static TILL: Group = Group::new("till").in_group(&SHOP);
    static SALES: Property<u32> = Property::new("sales", 1).in_group(&TILL).reset_each_frame();

    set_enabled(true);
    {
        span!("order");
        instant("paid");
        tag("user", "ann");
        tag("id", 7);
        link_in(link_out());
        span!("pay", Flags::AGGREGATE);
    }
    frame("day");
    log("closed");
    SALES.set(2);
    SALES.add(3);
    snapshot_properties();
    let future = pin!(AsyncSpan::new("delivery").run(async { SALES.get() }));
    assert_eq!(future.poll(&mut task::Context::from_waker(Waker::noop())), Poll::Ready(5));
    SALES.reset();
    assert_eq!(SALES.get(), 1);

    let marks = flight::read_thread();
    let kinds = Vec::from_iter(marks.iter().map(|it| it.kind));
    use Kind::*;
    let in_order = [Begin, Instant, TextTag, IntegerTag, LinkOut, LinkIn, Begin, End, End];
    let after = [Frame, Log, Reading, TaskBegin, TaskEnter, TaskExit, TaskEnd];
    assert_eq!(kinds, [&in_order[..], &after].concat());
    assert_eq!(in_order.map(|it| it as u8), [2, 4, 5, 6, 7, 8, 2, 3, 3]);
    assert_eq!(after.map(|it| it as u8), [9, 10, 11, 12, 13, 14, 15]);
    assert_eq!(marks[11].name, b"shop/till/sales");
    assert_eq!(marks[11].number, 5f64.to_bits());
}
