# After tools/package:
#   docker build -f packaging/Dockerfile -t gpuprof dist
ARG BASE=debian:12-slim
FROM $BASE
ARG CPU=x86_64
ADD gpuprof-*-linux-$CPU.tar.gz /opt/
RUN mv /opt/gpuprof-* /opt/gpuprof
ENV PATH=/opt/gpuprof/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# NVIDIA's container runtime then adds NVML, and reserves no GPU.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=utility
EXPOSE 1779
CMD ["gpuprofd"]
