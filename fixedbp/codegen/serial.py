"""What templates/model_serial.c.j2 and `verify --port` agree on."""

HELLO = "H"
RUN = "R"
ANSWER = "~"
BAUD = 115_200
