FROM python:3.12-slim AS build
COPY . /source
RUN pip install --no-cache-dir build && python -m build --outdir /dist /source

FROM python:3.12-slim
# Numba's threads need libgomp, and Triton builds its launchers with gcc. PyPI's torch brings CUDA.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /dist/*.whl /dist/
RUN pip install --no-cache-dir /dist/*.whl
WORKDIR /study
CMD ["python", "-m", "gencomp.compare", "data=fashion", "recipe=quick"]
