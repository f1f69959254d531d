# A login for each binding. NOT RUN BY THE TESTS: see ../main.tf.
#
# Each login acts as the database's owner, so that its tables outlive it. It can therefore change the
# owner's password, and make other logins: every binding is trusted with the whole server.

terraform {
  required_providers {
    postgresql = { source = "cyrilgdn/postgresql", version = "~> 1.25" }
    random     = { source = "hashicorp/random", version = "~> 3.6" }
  }
}

variable "host" {
  type = string
}

variable "port" {
  type = number
}

variable "database" {
  type = string
}

variable "owner" {
  type = string
}

variable "owner_password" {
  type      = string
  sensitive = true
}

variable "sutler_name" {
  type = string
}

provider "postgresql" {
  host      = var.host
  port      = var.port
  database  = var.database
  username  = var.owner
  password  = var.owner_password
  sslmode   = "require"
  superuser = false
}

resource "random_password" "login" {
  length  = 32
  special = false
}

resource "postgresql_role" "login" {
  name        = var.sutler_name
  login       = true
  password    = random_password.login.result
  roles       = [var.owner]
  assume_role = var.owner

  # It owns nothing, and the owner cannot become a member of its own member to take anything over.
  skip_reassign_owned = true
}

# With this type, `sutler run` sets DATABASE_URL and the PG variables.
output "type" {
  value = "postgresql"
}

output "host" {
  value = var.host
}

output "port" {
  value = var.port
}

output "database" {
  value = var.database
}

output "sslmode" {
  value = "require"
}

output "username" {
  value = postgresql_role.login.name
}

output "password" {
  value     = random_password.login.result
  sensitive = true
}

output "uri" {
  value     = "postgresql://${postgresql_role.login.name}:${random_password.login.result}@${var.host}:${var.port}/${var.database}?sslmode=require"
  sensitive = true
}
