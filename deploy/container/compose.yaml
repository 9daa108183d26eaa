# Three sites that form one community by themselves, from the image that the Containerfile builds.
# Their network is closed: nothing outside reaches them, and they reach nothing.

x-site: &site
  image: localhost/smartgrid
  restart: unless-stopped

services:
  alpha:
    <<: *site
    command: compose-site found 2 --name alpha --advertise alpha:7411 --cores 2
    volumes: [alpha:/var/lib/smartgrid, invite:/invite]
  beta:
    <<: *site
    command: compose-site join --name beta --advertise beta:7411 --cores 2
    volumes: [beta:/var/lib/smartgrid, invite:/invite:ro]
  gamma:
    <<: *site
    command: compose-site join --name gamma --advertise gamma:7411 --cores 2
    volumes: [gamma:/var/lib/smartgrid, invite:/invite:ro]

networks:
  default:
    internal: true

volumes:
  alpha:
  beta:
  gamma:
  invite:
