FROM python:3.11-slim

# The frameworks take several GB. `--build-arg EXTRAS=torch` leaves the others out.
ARG EXTRAS=torch,tensorflow,dali

COPY . /opt/feedline
RUN pip install --no-cache-dir --constraint /opt/feedline/constraints.txt "/opt/feedline[${EXTRAS}]" \
    && useradd --create-home dev \
    && install --directory --owner dev /bench

USER dev
WORKDIR /bench
# In the mounted folder, so that any --user can write it, and cold rounds read a real disk.
ENV FEEDLINE_CACHE=/bench/.feedline-cache

ENTRYPOINT ["feedline"]
CMD ["bench", "--help"]
