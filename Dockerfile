# Any image with Python 3.11 or later, its venv module and useradd.
ARG BASE=python:3.13-slim

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
# Ray itself is not needed: roomfor speaks to its GCS directly.
RUN python -m venv /opt/roomfor && /opt/roomfor/bin/pip install --no-cache-dir --constraint constraints.txt '.[kubernetes,aws]'

FROM $BASE
COPY --from=build /opt/roomfor /opt/roomfor
RUN useradd --uid 10001 --create-home roomfor
ENV PATH=/opt/roomfor/bin:$PATH
USER 10001
EXPOSE 8266
ENTRYPOINT ["roomfor"]
CMD ["--help"]
