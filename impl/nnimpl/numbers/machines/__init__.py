"""The machines that run the kernel on the CPU: one each for tiny, small and large inputs."""
