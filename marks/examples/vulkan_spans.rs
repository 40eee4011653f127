//! Times ten command buffers with Vulkan's timestamp queries.
//!
//! ```sh
//! cargo build --release -p rprof-marks --features vulkan --example vulkan_spans
//! rprof record --sudo -- target/release/examples/vulkan_spans
//! ```

#![expect(unsafe_code, reason = "calls Vulkan")]

use ash::vk::{self, Handle as _};
use rprof_marks::vulkan::{Handle, Handles, Queue};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: each handle outlives its uses, there is one thread, and the features are on.
    unsafe {
        let entry = ash::Entry::load()?;
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let instance = entry.create_instance(
            &vk::InstanceCreateInfo::default().application_info(&application),
            None,
        )?;
        let physical_device = *instance.enumerate_physical_devices()?.first().ok_or("no GPU")?;
        let mut features = vk::PhysicalDeviceVulkan12Features::default()
            .host_query_reset(true)
            .timeline_semaphore(true);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let extensions = [vk::EXT_CALIBRATED_TIMESTAMPS_NAME.as_ptr()];
        let wanted = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut features);
        let device = instance.create_device(physical_device, &wanted, None)?;
        let (queue, pool) =
            (device.get_device_queue(0, 0), device.create_command_pool(&Default::default(), None)?);

        let timed = Queue::new(Handles {
            instance: instance.handle().as_raw() as Handle,
            physical_device: physical_device.as_raw() as Handle,
            device: device.handle().as_raw() as Handle,
            queue: queue.as_raw() as Handle,
            queue_family: 0,
            get_instance_proc_addr: entry.static_fn().get_instance_proc_addr as _,
        })?;
        let ten =
            vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(10);
        for commands in device.allocate_command_buffers(&ten)? {
            device.begin_command_buffer(commands, &Default::default())?;
            let on_the_gpu = timed.span(commands.as_raw() as Handle, "pass");
            // A real program records its commands here.
            drop(on_the_gpu);
            device.end_command_buffer(commands)?;
            device.queue_submit(
                queue,
                &[vk::SubmitInfo::default().command_buffers(&[commands])],
                vk::Fence::null(),
            )?;
            timed.collect();
        }
        drop(timed);

        device.destroy_command_pool(pool, None);
        device.destroy_device(None);
        instance.destroy_instance(None);
    }
    Ok(())
}
