FROM debian
RUN useradd --create-home agent
USER agent
WORKDIR /home/agent
