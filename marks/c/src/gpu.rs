//! The spans of OpenGL and Vulkan.

use marks::interop::Text;
use marks::opengl;
use marks::vulkan::{self, Handle, Handles, Queue};

#[unsafe(no_mangle)]
extern "C" fn rprof_opengl_begin(name: Text) {
    opengl::begin(name.bytes());
}

#[unsafe(no_mangle)]
extern "C" fn rprof_opengl_end() {
    opengl::end();
}

#[unsafe(no_mangle)]
extern "C" fn rprof_opengl_collect() {
    opengl::collect();
}

#[unsafe(no_mangle)]
extern "C" fn rprof_opengl_unbind() {
    opengl::unbind();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rprof_vulkan_bind(
    handles: &Handles,
    why: Option<&mut Text>,
) -> Option<Box<Queue>> {
    // SAFETY: the header asks the same of the caller.
    let queue = unsafe { Queue::new(*handles) };
    why.into_iter()
        .for_each(|why| *why = queue.as_ref().err().map_or(Text::NULL, |it| Text::of(it.0)));
    queue.ok().map(Box::new)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rprof_vulkan_begin(queue: Option<&Queue>, commands: Handle, name: Text) {
    match queue.filter(|_| marks::is_on()) {
        // SAFETY: as above.
        Some(queue) => unsafe { queue.begin(commands, name.bytes()) },
        None => vulkan::begin_untimed(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn rprof_vulkan_end() {
    vulkan::end();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rprof_vulkan_collect(queue: Option<&Queue>) {
    // SAFETY: as above.
    queue.inspect(|it| unsafe { it.collect() });
}

#[unsafe(no_mangle)]
extern "C" fn rprof_vulkan_unbind(queue: Option<Box<Queue>>) {
    drop(queue);
}
