# A PostgreSQL server on Amazon RDS.
#
# NOT RUN BY THE TESTS, which have no cloud account: they only read its variables. Try it in an account of
# your own first. Run `tofu init` here and in binding/, and keep both .terraform.lock.hcl files.
#
# The Broker's Secret needs AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.

terraform {
  required_providers {
    aws    = { source = "hashicorp/aws", version = "~> 6.0" }
    random = { source = "hashicorp/random", version = "~> 3.6" }
  }
}

variable "instance_class" {
  type        = string
  description = "Such as db.t4g.micro. Set it in the plan."
}

variable "subnet_group" {
  type        = string
  description = "A DB subnet group that Sutler and the applications can reach. Set it in the plan."
}

variable "security_group_ids" {
  type        = list(string)
  description = "Set them in the plan."
}

variable "storage_gib" {
  type        = number
  default     = 20
  description = "The size of the disk. It can grow, and never shrink."

  validation {
    condition     = var.storage_gib >= 20 && var.storage_gib <= 1000
    error_message = "The disk holds from 20 to 1,000 GiB."
  }
}

variable "sutler_name" {
  type = string
}

variable "sutler_namespace" {
  type = string
}

resource "random_password" "admin" {
  length  = 32
  special = false
}

resource "aws_db_instance" "this" {
  # An identifier must start with a letter, and a namespace need not.
  identifier             = "db-${var.sutler_name}"
  engine                 = "postgres"
  engine_version         = "17"
  instance_class         = var.instance_class
  allocated_storage      = var.storage_gib
  storage_encrypted      = true
  db_name                = "app"
  username               = "app_owner"
  password               = random_password.admin.result
  db_subnet_group_name   = var.subnet_group
  vpc_security_group_ids = var.security_group_ids

  apply_immediately       = true
  backup_retention_period = 7
  # Deleting the instance leaves nothing, not even a snapshot.
  skip_final_snapshot = true

  tags = { sutler-namespace = var.sutler_namespace }
}

# With a binding/ folder, these go to that module alone, and never to an application.
output "host" {
  value = aws_db_instance.this.address
}

output "port" {
  value = aws_db_instance.this.port
}

output "database" {
  value = aws_db_instance.this.db_name
}

output "owner" {
  value = aws_db_instance.this.username
}

output "owner_password" {
  value     = random_password.admin.result
  sensitive = true
}
