# The image of FnCall's given languages:
#
#   dsec image build --allow apt -t dsec-fncall deploy/fncall
#
# An import that is missing scores as a wrong answer, so add what your tasks need to packages.txt.
FROM debian:trixie-slim
COPY packages.txt tune.sh /tmp/recipe/
# Java's package needs that directory, which slim images lack.
RUN mkdir -p /usr/share/man/man1 && apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/recipe/packages.txt apt-get install -y --no-install-recommends \
    && sh /tmp/recipe/tune.sh \
    && rm -rf /tmp/recipe /var/lib/apt/lists/*
